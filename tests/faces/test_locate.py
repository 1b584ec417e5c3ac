import sys
from functools import partial
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from forgery.errors import UserError
from forgery.faces.crop import CropConfig, to_crop_coordinates
from forgery.faces.detect import Detection
from forgery.faces.locate import FaceLocator
from forgery.media.images import read_image
from forgery.parallel.processes import map_in_processes
from tests.synthetic_media import create_texture

DETECTION = Detection(np.array([5, 5, 50, 50.0]), None)


def test_fan_without_its_extra_raises_user_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "face_alignment", None)
    with pytest.raises(UserError, match="extra `fan`"):
        FaceLocator(CropConfig(64, landmarks="fan")).predict_landmarks(create_texture(0), DETECTION)


def test_fan_receives_detected_box_and_explicit_options(monkeypatch):
    def create_mock_alignment(landmarks_type, device, face_detector, compile):
        assert (face_detector, compile) == ("folder", False)
        return SimpleNamespace(
            get_landmarks_from_image=lambda _, detected_faces: [np.tile(detected_faces[0][:2], (68, 1))]
        )

    module = SimpleNamespace(FaceAlignment=create_mock_alignment, LandmarksType=SimpleNamespace(TWO_HALF_D=2))
    monkeypatch.setitem(sys.modules, "face_alignment", module)
    landmarks = FaceLocator(CropConfig(64, landmarks="fan")).predict_landmarks(create_texture(0), DETECTION)
    assert np.array_equal(landmarks, np.full((68, 2), 5))


@pytest.mark.real_data
@pytest.mark.parametrize("degrees", [30, 90, 180, 250])
def test_aligned_crop_is_invariant_to_roll(real_data_directory, degrees):
    original = read_image(real_data_directory / "data/london/neutral_front/001_03.jpg")
    rotation = cv2.getRotationMatrix2D((225, 225), degrees, 1)
    locator = FaceLocator(CropConfig(64, 1, around="upright_box"))
    landmarks = []
    for image in (original, cv2.warpAffine(original, rotation, (450, 450), borderMode=cv2.BORDER_REPLICATE)):
        [face] = locator.detect_faces(image, exhaustive=True)
        window = locator.crop_config.expand_box(face.box)
        landmarks.append(to_crop_coordinates(locator.predict_landmarks(image, face), window, 64, face.roll))
    assert np.linalg.norm(landmarks[0] - landmarks[1], axis=1).mean() < 2.5


@pytest.mark.real_data
def test_face_networks_in_pytorch_match_onnx_runtime_when_workers_call_them(real_data_directory):
    images = list(map(read_image, sorted(real_data_directory.glob("data/london/neutral_front/00[12]*.jpg"))))

    def locate_face(locator, image):
        [face] = locator.detect_faces(image, exhaustive=True)
        [small_face] = locator.detect_faces(np.pad(image[::6, ::6], [(0, 0), (0, 1000), (0, 0)]))
        landmarks, [embedding] = locator.predict_landmarks(image, face), locator.compute_embeddings(image, [face])
        return np.r_[small_face.box, landmarks.ravel(), embedding]

    expected = [locate_face(FaceLocator(CropConfig(64)), image) for image in images]
    actual = list(map_in_processes(partial(locate_face, FaceLocator(CropConfig(64), "cpu")), images, 2))
    np.testing.assert_allclose(actual, expected, atol=1e-3)
