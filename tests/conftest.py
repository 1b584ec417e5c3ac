import os
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import wandb
from hypothesis import settings

import forgery
from forgery.detection.calibration import Calibration
from forgery.detection.checkpoint import load_detector_checkpoint, save_detector_checkpoint
from forgery.faces import boxes
from forgery.faces.crop import crop_image
from forgery.faces.detect import Detection
from forgery.faces.locate import FaceLocator
from forgery.faces.morphable import FaceModel, Pose
from tests.detection.by_colour import create_redness_weights, tint_faces
from tests.helpers import FACE_BOX, SMALL_JOB, TINY_DETECTOR, TINY_GENERATOR, run_training, save_tinted_faces
from tests.synthetic_media import create_scene, save_image
from tests.wandb_server import serve_mock_wandb

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """Redirect the caches to temporary directories, so that no test reads the user's cache or downloads a model."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FORGERY_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("FORGERY_ASSETS", str(tmp_path_factory.mktemp("no_assets")))
        patch.setenv("TORCH_HOME", str(tmp_path_factory.mktemp("torch")))
        patch.setenv("HYDRA_DEPRECATION_WARNINGS_AS_ERRORS", "1")  # Hydra issues them as UserWarning
        yield


@pytest.fixture
def real_data_directory(monkeypatch):
    if not os.environ.get("FORGERY_TEST_DATA"):
        pytest.skip("FORGERY_TEST_DATA is not set")
    directory = Path(os.environ["FORGERY_TEST_DATA"]).absolute()
    monkeypatch.setenv("FORGERY_ASSETS", str(directory / "assets"))
    return directory


@pytest.fixture
def wandb_server(monkeypatch):
    wandb.teardown()  # so that wandb reads the variables below, and never uses its default server
    with serve_mock_wandb() as server:
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        yield server


@pytest.fixture(scope="session")
def model():
    return FaceModel.load()


@pytest.fixture
def square_faces(monkeypatch, model):
    """Stub `FaceLocator`'s models: each bright square is a frontal face, and its pixel pattern is its identity."""

    def detect_faces(self, image, exhaustive=False):
        stats = cv2.connectedComponentsWithStats((image.mean(axis=2) > 128).astype(np.uint8))[2][1:]
        face_boxes = [np.array([x, y, x + w, y + h], float) for x, y, w, h, area in stats if area > 100]
        return [Detection(box, np.zeros((5, 2))) for box in sorted(face_boxes, key=boxes.compute_area, reverse=True)]

    def predict_landmarks(self, image, face, trust_lips=False):
        pose = Pose(boxes.compute_longer_side(face.box) / 18, boxes.compute_centre(face.box))
        return pose.project_points(model.mean[model.landmarks68])[:, :2]

    def compute_embeddings(self, image, faces):
        patterns = [crop_image(image, face.box, 14)[1:-1, 1:-1, 1].ravel()[:128].astype(float) for face in faces]
        return [(pattern - pattern.mean()) / np.linalg.norm(pattern - pattern.mean()) for pattern in patterns]

    monkeypatch.setattr(FaceLocator, "detect_faces", detect_faces)
    monkeypatch.setattr(FaceLocator, "compute_embeddings", compute_embeddings)
    monkeypatch.setattr(FaceLocator, "predict_landmarks", predict_landmarks)
    monkeypatch.setattr(FaceLocator, "has_closed_lips", lambda *args: False)


@pytest.fixture(scope="session")
def detector_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("detector")
    overrides = [
        "data.people=40",
        "train.steps=60",
        "train.val_every=30",
        "crop.size=64",
        "logger=wandb",
        "map_loss=balanced",
    ]
    run_training(directory, *TINY_DETECTOR, *overrides, "detector.false_alarm_rate=0.2")
    return directory


@pytest.fixture(scope="session")
def generators(tmp_path_factory):
    directory = tmp_path_factory.mktemp("generators")
    for task in ("vfrn", "abm", "blender"):
        run_training(directory / task, *TINY_GENERATOR, f"task={task}")
    return directory


@pytest.fixture
def external_run(tmp_path, square_faces):
    """Return a test run of the external `Redness` model on reals, red fakes, an image with both, and a faceless one."""
    save_tinted_faces(tmp_path / "data/real", range(12))
    save_tinted_faces(tmp_path / "data/fake", range(20, 32), red=40)
    two_face_image = create_scene(FACE_BOX, seed=40)
    two_face_image[:, 85:] = tint_faces(create_scene((90, 20, 66), seed=41), red=40)[:, 85:]
    save_image(tmp_path / "data/fake/both.png", two_face_image)
    save_image(tmp_path / "data/real/nobody.png", create_scene(seed=42))
    torch.save(create_redness_weights(), tmp_path / "weights.pt")
    (tmp_path / "conf/model").mkdir(parents=True)
    (tmp_path / "conf/model/theirs.yaml").write_text(
        "name: theirs\n_target_: tests.detection.by_colour.Redness\nweights: null"
    )
    overrides = [
        "model=theirs",
        f"model.weights={tmp_path}/weights.pt",
        "stage=test",
        "data=folder",
        f"data.root={tmp_path}/data",
    ]
    return forgery.train([*SMALL_JOB[1:], *overrides], tmp_path / "theirs", tmp_path / "conf")


@pytest.fixture
def calibrated_checkpoint(external_run, tmp_path):
    metadata, weights = load_detector_checkpoint(external_run.path, ["tests"])
    calibration = Calibration(1, 0, 0.05, 0.8, None, 0.1, 0.3, tail=0.5)
    save_detector_checkpoint(metadata.model_copy(update={"calibration": calibration}), weights, tmp_path / "ready.ckpt")
    return tmp_path / "ready.ckpt"
