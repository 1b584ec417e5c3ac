import numpy as np
import pytest

from forgery.faces.landmark_indices import LIDS, measure_opening
from forgery.faces.smoothing import smooth_landmarks
from forgery.media.video import Frame
from tests.synthetic_faces import render_frontal_face


@pytest.fixture
def points(model):
    return 10 * model.mean[model.landmarks68, :2]


def smooth_sequence(landmarks, grey_levels, rate=25):
    frames = (
        Frame(index, index / rate, np.full((32, 32, 3), level, np.uint8)) for index, level in enumerate(grey_levels)
    )
    return [points for _, points in smooth_landmarks(zip(frames, landmarks, strict=True))]


def test_smoothing_reduces_jitter_without_lag(points):
    expected = np.array([points + offset for offset in range(40)])
    noisy = expected + np.random.default_rng(0).normal(0, 1, expected.shape)
    error = (np.array(smooth_sequence(noisy, [0] * 40)) - expected)[2:-2]
    assert error.std() < 0.6 and abs(error.mean()) < 0.05


def test_smoothing_does_not_cross_shot_cuts(points):
    landmarks = [points, points, points + 9, points + 9]
    assert np.allclose(smooth_sequence(landmarks, [0, 0, 60, 60]), landmarks)


def test_smoothing_does_not_average_frames_that_are_seconds_apart(points):
    landmarks = [points, points + 9, points, points + 9]
    assert np.allclose(smooth_sequence(landmarks, [0] * 4, rate=0.5), landmarks)


def test_smoothing_ignores_missing_and_distant_neighbours(points):
    smoothed = smooth_sequence([points, points, None, points + 500], [0] * 4)
    assert smoothed[2] is None and np.allclose(smoothed[1], points) and np.allclose(smoothed[3], points + 500)


def test_smoothing_preserves_single_frame_blink(model):
    open_eyes, closed_eyes = (render_frontal_face(model, 0, eyeBlink=weight)[1] for weight in (0, 0.6))
    smoothed = smooth_sequence([open_eyes, open_eyes, closed_eyes, open_eyes, open_eyes], [0] * 5)
    assert measure_opening(smoothed[1], LIDS) == pytest.approx(measure_opening(open_eyes, LIDS), abs=0.01)
    assert measure_opening(smoothed[2], LIDS) == pytest.approx(measure_opening(closed_eyes, LIDS), abs=0.01)
