"""The viewer's server. It binds to loopback only, makes no outbound request, and deletes all uploads on exit."""

import os
import signal
import socket
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import uvicorn

import forgery
from forgery.detection.model_path import resolve_model_path
from forgery.errors import UserError
from forgery.inference.detector import Detector
from forgery.storage.files import compute_sha256
from forgery.viewer.app import HOST, create_app
from forgery.viewer.jobs import JobQueue
from forgery.viewer.test_faces import TestFaceBrowser


def serve_viewer(run: Path, port: int, device: str, trust: Sequence[str]) -> None:
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise UserError(
            f"Cannot listen on port {port} ({os.strerror(error.errno or 0)}). Choose another --port."
        ) from error
    # Exit through SystemExit, so that the uploads are deleted. Windows has no SIGHUP.
    for signal_name in {"SIGTERM", "SIGHUP"} & set(dir(signal)):
        signal.signal(getattr(signal, signal_name), lambda *_: sys.exit(0))
    with (
        listener,
        tempfile.TemporaryDirectory(prefix="forgery-viewer-") as upload_directory,
        suppress(KeyboardInterrupt),
    ):
        checkpoint, detector, test_faces, test_faces_error = _load_run(run, device, trust)
        queue = JobQueue(detector, Path(upload_directory))
        app = create_app(queue, compute_sha256(resolve_model_path(checkpoint)), test_faces, test_faces_error)
        print(f"Open http://{HOST}:{listener.getsockname()[1]} and stop with Ctrl-C.", flush=True)
        try:
            config = uvicorn.Config(app, log_level="error", lifespan="off", timeout_graceful_shutdown=2)
            uvicorn.Server(config).run([listener])
        finally:
            queue.cancel_jobs()


def _load_run(run: Path, device: str, trust: Sequence[str]) -> tuple[Path, Detector, TestFaceBrowser | None, str]:
    """Return the checkpoint path, the detector, the test-face browser, and the browser's load error if any."""
    faces, test_faces_error = None, ""
    if (run / "scores.csv").is_file():
        try:
            faces = forgery.Run(run).faces(trust)
        except (UserError, OSError) as error:
            test_faces_error = f"The test faces cannot be shown: {error}"
    checkpoint = faces.checkpoint if faces else run
    # With fast=True, one upload would block while torch is imported.
    detector = forgery.load_detector(checkpoint, device, trust, fast=False)
    detector.keep_features = False
    detector.cropper.locator.fetch_models()  # fetched at startup, so that requests need no network
    return (
        checkpoint,
        detector,
        TestFaceBrowser(detector, forgery.Run(run).scores, faces) if faces else None,
        test_faces_error,
    )
