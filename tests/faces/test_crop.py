import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from forgery.faces import boxes
from forgery.faces.crop import crop_image, crop_image_fast, project_crop_to_image, to_crop_coordinates
from tests.synthetic_media import create_texture


@given(st.floats(-150, 150), st.floats(-150, 150), st.floats(10, 120))
def test_crop_matches_pillow_on_edge_padded_image(x, y, size):
    image, window = create_texture(0, (80, 60)), np.array([x, y, x + size, y + size])
    padded = Image.fromarray(np.pad(image, ((300, 300), (300, 300), (0, 0)), mode="edge"))
    expected = np.array(padded.resize((24, 24), Image.Resampling.BICUBIC, tuple(window + 300)))
    assert np.abs(crop_image(image, window, 24).astype(int) - expected).max() <= 1


def compute_centroid(image):
    moments = cv2.moments(image)
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5


def test_crop_round_trip_preserves_subpixel_position():
    y, x = np.mgrid[:200, :200] + 0.5
    gaussian = (250 * np.exp(-((x - 90.3) ** 2 + (y - 70.8) ** 2) / 60)).astype(np.uint8)
    window = np.array([40.4, 30.7, 160.4, 150.7])
    crop = crop_image(gaussian, window, 48)
    assert compute_centroid(crop) == pytest.approx(to_crop_coordinates(np.array([90.3, 70.8]), window, 48), abs=0.05)
    assert compute_centroid(project_crop_to_image(crop, window, gaussian.shape)) == pytest.approx([90.3, 70.8], abs=0.1)


@pytest.mark.parametrize("size", [40, 300])
def test_crop_with_right_angle_roll_matches_rot90(size):
    image, window = create_texture(0, (400, 400)), boxes.create_square(np.array([200.0, 200]), size)
    expected = np.rot90(crop_image(image, window, 48))
    assert np.abs(crop_image(image, window, 48, np.pi / 2).astype(int) - expected).mean() < 3


@pytest.mark.parametrize("size", [40, 300])
def test_rotated_crop_round_trip_preserves_position(size):
    window, point = boxes.create_square(np.array([200.0, 200]), size), np.array([200 + size / 4, 200.0])
    image = cv2.circle(np.zeros((400, 400, 3), np.uint8), (200 + size // 4, 200), size // 16, (255, 255, 255), -1)
    crop = crop_image(image, window, 48, 0.7)[..., 0]
    expected = to_crop_coordinates(point + 0.5, window, 48, 0.7)
    assert np.argwhere(crop > 127).mean(axis=0)[::-1] + 0.5 == pytest.approx(expected, abs=0.5)
    projected = project_crop_to_image(crop, window, image.shape, 0.7)
    assert np.argwhere(projected > 127).mean(axis=0)[::-1] == pytest.approx(point, abs=size / 60)


@pytest.mark.parametrize("seed", range(12))
def test_fast_crop_matches_crop_within_half_a_pixel(seed):
    rng = np.random.default_rng(seed)
    image = cv2.resize(rng.integers(256, size=(12, 16, 3), dtype=np.uint8), (803, 601), interpolation=cv2.INTER_CUBIC)
    window = boxes.create_square(rng.uniform(100, 500, 2), 30 * 1.35**seed)
    roll = rng.uniform(-3, 3) * (seed % 2)
    expected = crop_image(image, window, 64, roll).astype(int)
    actual = crop_image_fast(image, window, 64, roll)
    half_pixel_shifted = crop_image(image, window + boxes.compute_longer_side(window) / 128, 64, roll)
    assert np.abs(actual - expected).mean() < 0.6 * np.abs(half_pixel_shifted - expected).mean()
