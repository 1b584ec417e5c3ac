import numpy as np
import pytest

from forgery.faces.crop import CropConfig
from forgery.faces.landmark_indices import CLOSED_LIPS, LIDS, LIP_GAP, measure_opening
from forgery.faces.locate import FaceLocator
from forgery.media.images import read_image
from forgery.media.video import read_frames

pytestmark = pytest.mark.real_data


@pytest.fixture
def locator(real_data_directory):
    return FaceLocator(CropConfig(128, landmarks="mediapipe", around="landmarks"))


def read_grid_frame(real_data_directory, clip_name, index):
    [frame] = read_frames(real_data_directory / f"data/grid/{clip_name}.mpg", [index])
    return frame.image


def measure_relative_opening(locator, image, pairs):
    landmarks = locator.predict_landmarks(image, locator.detect_faces(image)[0])
    return measure_opening(landmarks, pairs) / np.linalg.norm(landmarks[45] - landmarks[36])


def test_eye_opening_distinguishes_blink_from_open_eyes(real_data_directory, locator):
    assert measure_relative_opening(locator, read_grid_frame(real_data_directory, "bbaf2n", 51), LIDS) < 0.02
    assert measure_relative_opening(locator, read_grid_frame(real_data_directory, "bbaf2n", 36), LIDS) > 0.08


def test_lip_opening_distinguishes_speech_from_closed_lips(real_data_directory, locator):
    assert (
        measure_relative_opening(locator, read_grid_frame(real_data_directory, "bbaf2n", 36), LIP_GAP)
        > CLOSED_LIPS + 0.1
    )
    for identity in ("062", "082", "121", "137"):
        image = read_image(real_data_directory / f"data/london/neutral_front/{identity}_03.jpg")
        assert measure_relative_opening(locator, image, LIP_GAP) < CLOSED_LIPS + 0.06


def test_has_closed_lips_requires_closed_lips_in_the_mesh(real_data_directory, locator):
    for image, expected in [
        (read_grid_frame(real_data_directory, "lrwp9a", 74), True),
        (read_grid_frame(real_data_directory, "bbaf2n", 36), False),
        (
            read_image(real_data_directory / "data/london/neutral_front/137_03.jpg"),
            False,
        ),  # closed, but open in the mesh
    ]:
        landmarks = locator.predict_landmarks(image, locator.detect_faces(image)[0])
        assert locator.has_closed_lips(image, landmarks) == expected
