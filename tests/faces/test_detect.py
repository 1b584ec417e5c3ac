import cv2
import numpy as np
import pytest

from forgery.faces import boxes
from forgery.faces.crop import crop_image
from forgery.faces.detect import FaceDetector
from forgery.media.images import read_image

pytestmark = pytest.mark.real_data


@pytest.fixture
def image(real_data_directory):
    return read_image(real_data_directory / "data/london/neutral_front/001_03.jpg")


@pytest.fixture
def two_face_image(image):
    canvas = np.full((3000, 4000, 3), 200, np.uint8)
    canvas[:2250, :2250] = cv2.resize(image, (2250, 2250))
    canvas[2500:2650, 3500:3650] = cv2.resize(image, (150, 150))
    return canvas


def detect_boxes(image, exhaustive=False):
    return [face.box for face in FaceDetector()(image, exhaustive=exhaustive)]


def test_exhaustive_search_detects_large_and_small_faces(image, two_face_image):
    [box] = detect_boxes(image)
    large_box, small_box = detect_boxes(two_face_image, exhaustive=True)
    assert boxes.compute_overlap(large_box, 5 * box) > 0.8
    assert boxes.compute_overlap(small_box, box / 3 + [3500, 2500, 3500, 2500]) > 0.8


def test_largest_box_is_independent_of_exhaustive(two_face_image):
    """Training and prediction differ in `exhaustive`, and must produce the same crop."""
    assert np.array_equal(detect_boxes(two_face_image)[0], detect_boxes(two_face_image, exhaustive=True)[0])


def test_face_that_fills_the_image_is_detected(image):
    [box] = detect_boxes(image)
    window = boxes.create_square(boxes.compute_centre(box), 0.75 * boxes.compute_longer_side(box))
    assert len(detect_boxes(crop_image(image, window, 900))) == 1


def test_single_row_image_has_no_detections(real_data_directory):
    assert detect_boxes(np.zeros((1, 500, 3), np.uint8)) == []
