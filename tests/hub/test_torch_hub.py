import http.server
import threading

import pytest
import torch

from forgery.errors import UserError
from forgery.hub.torch_hub import translate_download_errors


def test_truncated_download_raises_user_error(tmp_path, monkeypatch):
    torch.save(torch.zeros(1000), tmp_path / "weights.pth")
    content = (tmp_path / "weights.pth").read_bytes()

    class TruncatingHandler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(content), content[:2000]))

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), TruncatingHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(UserError, match="truncated file"), translate_download_errors("net", "net=other"):
            torch.hub.load_state_dict_from_url(f"http://127.0.0.1:{server.server_port}/weights.pth", progress=False)
