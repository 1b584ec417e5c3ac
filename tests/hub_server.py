"""A mock Hugging Face hub on the loopback interface, which stores what a client commits and serves it again."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Repository:
    is_private: bool
    commits: dict = field(default_factory=dict)  # the files by name, by commit hash

    @property
    def files(self):
        return list(self.commits.values())[-1] if self.commits else {}


class MockHubServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}
        self.posted_paths = []
        self.rejects_writes = False


class RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, path = self.rfile.read(int(self.headers["Content-Length"])), self.path.partition("?")[0]
        self.server.posted_paths.append(path)
        if self.server.rejects_writes:
            return self.send_json(403, {"error": "the token has no write access"})
        if path == "/api/repos/create":
            return self.create_repository(json.loads(body))
        if "/preupload/" in path:
            modes = {"uploadMode": "regular", "shouldIgnore": False}
            return self.send_json(
                200, {"files": [{"path": file["path"]} | modes for file in json.loads(body)["files"]]}
            )
        if match := re.fullmatch("/api/models/(.+)/commit/main", path):
            return self.create_commit(match[1], body)
        return self.send_json(200, {})

    def create_repository(self, request):
        name = f"{request['organization']}/{request['name']}"
        status = 409 if name in self.server.repositories else 200
        is_private = bool(request.get("private") or request.get("visibility") == "private")
        self.server.repositories.setdefault(name, Repository(is_private))
        self.send_json(status, {"url": f"{self.server.url}/{name}"})

    def create_commit(self, name, body):
        repository, commit_hash = self.server.repositories[name], hashlib.sha1(body).hexdigest()
        files = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
        repository.commits[commit_hash] = repository.files | {
            file["path"]: base64.b64decode(file["content"]) for file in files
        }
        self.send_json(200, {"commitUrl": f"{self.server.url}/{name}/commit/{commit_hash}", "commitOid": commit_hash})

    def do_GET(self):
        path = self.path.partition("?")[0]
        if repository := self.server.repositories.get(name := path.removeprefix("/api/models/")):
            siblings = [{"rfilename": file_name} for file_name in repository.files]
            return self.send_json(200, {"id": name, "private": repository.is_private, "siblings": siblings})
        match = re.fullmatch("/(.+)/resolve/(.+)/(.+)", path)
        if not match or not (repository := self.server.repositories.get(match[1])):
            return self.send_json(404, {}, {"X-Error-Code": "RepoNotFound"})
        commit_hash = list(repository.commits)[-1] if match[2] == "main" else match[2]
        if commit_hash not in repository.commits:
            return self.send_json(404, {}, {"X-Error-Code": "RevisionNotFound"})
        content = repository.commits[commit_hash][match[3]]
        etag = hashlib.sha256(content).hexdigest()
        return self.send_content(200, content, {"X-Repo-Commit": commit_hash, "ETag": f'"{etag}"'})

    def do_HEAD(self):
        self.do_GET()

    def send_json(self, status, content, headers=None):
        self.send_content(status, json.dumps(content).encode(), headers or {})

    def send_content(self, status, content, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def serve_mock_hub():
    with MockHubServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
