import hashlib
import http.server
import os
import pickle
import subprocess
import sys
import threading
from functools import partial
from unittest.mock import Mock

import httpx2
import pytest

from forgery.errors import UserError
from forgery.hub import assets

HUB_FETCH_SCRIPT = """
import hashlib
from forgery.hub.assets import Asset
url = "https://huggingface.co/maker/model/resolve/" + "a" * 40 + "/net.bin"
print(Asset(url, hashlib.sha256(b"weights").hexdigest()).fetch())
"""


def test_missing_asset_raises_user_error(tmp_path, monkeypatch):
    monkeypatch.setenv("FORGERY_ASSETS", str(tmp_path))
    with pytest.raises(UserError, match="has no face_detection_yunet"):
        assets.YUNET.fetch()


def test_corrupt_asset_raises_user_error(tmp_path, monkeypatch):
    monkeypatch.setenv("FORGERY_ASSETS", str(tmp_path))
    (tmp_path / "face_detection_yunet_2023mar.onnx").write_bytes(b"half")
    with pytest.raises(UserError, match="corrupt"):
        assets.YUNET.fetch()


def test_download_is_verified_and_cached(tmp_path, monkeypatch):
    monkeypatch.delenv("FORGERY_ASSETS", raising=False)
    monkeypatch.setenv("FORGERY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "net.bin").write_bytes(b"weights")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/net.bin"
        with pytest.raises(UserError, match="Could not download"):
            assets.Asset(url, "0" * 64).fetch()
        asset = assets.Asset(url, hashlib.sha256(b"weights").hexdigest())
        asset.fetch()
        server.shutdown()
    assert asset.fetch().read_bytes() == b"weights"


def test_array_pickle_rejects_other_globals(tmp_path):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(print))
    with pytest.raises(UserError, match="only NumPy arrays"):
        assets.read_array_pickle(tmp_path / "a.pkl")


def test_hub_download_honours_endpoint_and_offline_variables(tmp_path):
    class HubHandler(http.server.SimpleHTTPRequestHandler):
        def end_headers(self):
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", "b" * 64)
            super().end_headers()

    (revision_directory := tmp_path / f"maker/model/resolve/{'a' * 40}").mkdir(parents=True)
    (revision_directory / "net.bin").write_bytes(b"weights")
    with http.server.HTTPServer(("127.0.0.1", 0), partial(HubHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub_variables = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": f"{tmp_path}/home"}
        environment = (
            os.environ | hub_variables | {"FORGERY_ASSETS": "", "FORGERY_CACHE": str(tmp_path), "no_proxy": "127.0.0.1"}
        )
        offline, online = (
            subprocess.run(
                [sys.executable, "-c", HUB_FETCH_SCRIPT],
                env=environment | {"HF_HUB_OFFLINE": flag},
                capture_output=True,
                text=True,
            )
            for flag in "10"
        )
        server.shutdown()
    assert "Could not download" in offline.stderr and f"snapshots/{'a' * 40}/net.bin" in online.stdout


def test_hub_assets_are_pinned_to_a_revision():
    assert "/main/" not in assets.YUNET.url + assets.SFACE.url


@pytest.mark.parametrize("error_type", [httpx2.ReadTimeout, httpx2.RemoteProtocolError])
def test_interrupted_hub_download_raises_user_error(tmp_path, monkeypatch, error_type):
    monkeypatch.delenv("FORGERY_ASSETS", raising=False)
    monkeypatch.setenv("FORGERY_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", Mock(side_effect=error_type("interrupted")))
    with pytest.raises(UserError, match=rf"Could not download .*{error_type.__name__}.*FORGERY_ASSETS"):
        assets.YUNET.fetch()


def test_truncated_download_raises_user_error(tmp_path, monkeypatch):
    class TruncatingHandler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\nhalf")

    monkeypatch.setenv("FORGERY_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), TruncatingHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        monkeypatch.setenv("FORGERY_ASSETS", f"http://127.0.0.1:{server.server_port}")
        with pytest.raises(UserError, match=r"Could not download .*FORGERY_ASSETS"):
            assets.YUNET.fetch()


def test_corrupt_file_in_hub_cache_is_downloaded_again(tmp_path, monkeypatch):
    def download_file(*_, revision, force_download=False):
        (tmp_path / "net.bin").write_bytes(b"weights" if force_download else b"corrupt")
        return tmp_path / "net.bin"

    monkeypatch.delenv("FORGERY_ASSETS", raising=False)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download_file)
    asset = assets.Asset(assets.YUNET.url, hashlib.sha256(b"weights").hexdigest())
    assert asset.fetch().read_bytes() == b"weights"
