"""A mock wandb server on the loopback interface, which records what a client uploads."""

import gzip
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote


class MockWandbServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs = {}  # the upserted fields, by (project, run ID)
        self.files = {}
        self.history = []
        self.views = {}  # the upserted fields of each workspace, by name
        self.rejected_operation = None

    def build_upload_target(self, name):
        return {"name": name, "uploadUrl": f"{self.url}/files/{quote(name)}", "uploadHeaders": []}

    def resolve_operation(self, operation, variables):
        match operation:
            case "UpsertBucket":
                fields = {name: value for name, value in variables.items() if value is not None}
                project = fields.get("project")
                self.runs.setdefault((project, fields["name"]), {}).update(fields)
                bucket = {"id": "1", "name": fields["name"], "project": {"name": project, "entity": {"name": "me"}}}
                return {"upsertBucket": {"bucket": bucket}}
            case "Viewer" | "GetViewer" | "GetDefaultEntity":
                return {"viewer": {"id": "1", "entity": "me", "username": "me"}}
            case "UpsertView2":
                self.views[variables["name"]] = variables
                return {"upsertView": {"view": {"id": variables["name"], "name": variables["name"]}}}
            case "View":
                views = [view | {"id": name} for name, view in self.views.items() if name == variables["viewName"]]
                return {"project": {"allViews": {"edges": [{"node": view} for view in views]}}}
            case "ArtifactType":
                return {"project": None}
            case "CommitArtifact":
                return {"commitArtifact": {"artifact": {"id": "1"}}}
            case "CreateRunFiles":
                files = list(map(self.build_upload_target, variables["files"]))
                return {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}
            case "CreateArtifact":
                return {"createArtifact": {"artifact": {"id": "1", "state": "PENDING", "artifactSequence": {}}}}
            case "CreateArtifactManifest" | "UpdateArtifactManifest":
                manifest = {"id": "1", "file": self.build_upload_target("manifest")}
                return {operation[0].lower() + operation[1:]: {"artifactManifest": manifest}}
            case "CreateArtifactFiles":
                files = variables["input"]["artifactFiles"]
                nodes = [self.build_upload_target(f"artifact/{file['name']}") for file in files]
                edges = [{"node": node | {"artifact": {"id": "1"}, "storagePath": node["name"]}} for node in nodes]
                return {"createArtifactFiles": {"files": {"edges": edges}}}
        return {}


class RequestHandler(BaseHTTPRequestHandler):
    def do_PUT(self):
        self.server.files[unquote(self.path.removeprefix("/files/"))] = self.read_body()
        self.send_json(200, {})

    def do_POST(self):
        body = self.read_body()
        if self.path.endswith("/file_stream"):
            lines = json.loads(body).get("files", {}).get("wandb-history.jsonl", {}).get("content", [])
            self.server.history += map(json.loads, lines)
        if self.path != "/graphql":
            return self.send_json(200, {})
        request = json.loads(body)
        operation = re.search(r"(?:query|mutation) (\w+)", request["query"])[1]
        if operation == self.server.rejected_operation:
            return self.send_json(403, {"errors": [{"message": "permission denied"}]})
        try:
            return self.send_json(200, {"data": self.server.resolve_operation(operation, request.get("variables"))})
        except KeyError as error:  # wandb would retry a dropped connection indefinitely
            return self.send_json(400, {"errors": [{"message": f"{operation} has no variable {error}"}]})

    def read_body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        return gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body

    def send_json(self, status, content):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@contextmanager
def serve_mock_wandb():
    with MockWandbServer() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
