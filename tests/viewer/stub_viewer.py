"""A viewer in this process, whose detector reads each face's score from its colour."""

import socket
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import uvicorn

from forgery.detection.calibration import Calibration
from forgery.faces.crop import CropConfig
from forgery.inference.detector import Detector
from forgery.inference.scorer import ModelMetadata, Scores
from forgery.viewer.app import HOST, create_app
from forgery.viewer.jobs import JobQueue
from tests.synthetic_media import create_scene

CALIBRATION = Calibration(1, 0, 0.02, 0.955, None, 0.1, 0.043)
PROVENANCE = {"model": "stub", "budget": "500 steps", "trained on": "squares", "blind spots": "It misses blue squares."}
METADATA = ModelMetadata(CropConfig(32, margin=1), CALIBRATION, None, PROVENANCE, "its validation data")
REAL_SCORE, BORDERLINE_SCORE, FAKE_SCORE = 0.01, 0.97, 0.999
RED_LEVELS = np.array([130, 190, 250])  # of a face with each of those scores
DROP_FILE_SCRIPT = """([name, bytes]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.querySelector("h1").dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""


class RedLevelScorer:
    metadata, batch_size = METADATA, 16

    def __init__(self):
        self.is_enabled = threading.Event()  # clear it to block scoring
        self.is_enabled.set()

    def __call__(self, inputs):
        self.is_enabled.wait()
        red_levels = inputs["images"][..., 0].mean(axis=(1, 2))
        level_indices = np.abs(red_levels[:, None] - RED_LEVELS).argmin(axis=1)
        logits = np.array(list(map(CALIBRATION.to_logit, (REAL_SCORE, BORDERLINE_SCORE, FAKE_SCORE))))
        return Scores(logits[level_indices], np.full((len(red_levels), 4, 4), 0.5, np.float32))


def create_scored_scene(*faces, size=(320, 192)):
    """Return an image for the fixture `square_faces`. Each of `faces` is (x, y, length, score)."""
    image = create_scene(*(face[:3] for face in faces), size=size)
    for x, y, length, score in faces:
        image[y : y + length, x : x + length, 0] = RED_LEVELS[[REAL_SCORE, BORDERLINE_SCORE, FAKE_SCORE].index(score)]
        image[y : y + length : 5, x : x + length, 1] -= 30  # fine detail, so that the face is not flagged as blurred
    return image


@contextmanager
def start_stub_viewer(upload_directory, test_faces=None, port=0, model_sha256="0" * 64):
    scorer = RedLevelScorer()
    queue = JobQueue(Detector(scorer), upload_directory)
    app = create_app(queue, model_sha256, test_faces, "")
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
    with socket.create_server((HOST, port)) as listener:
        port = listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield SimpleNamespace(url=f"http://{HOST}:{port}", port=port, queue=queue, scorer=scorer)
        finally:
            server.should_exit = True
            thread.join()
            queue.cancel_jobs()
