import pickle

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from forgery.faces.basel import BaselRegressor
from forgery.faces.crop import CropConfig
from forgery.faces.fit import LandmarkFitter
from forgery.faces.locate import FaceLocator
from forgery.media.images import read_image


@pytest.fixture
def basel_arrays(model):
    """Return the embedded model in 3DDFA_V2's layout, at Basel's scale and with a shifted origin."""
    return {
        "u": (1e4 * model.mean + [0, 9e3, 2e4]).reshape(-1, 1),
        "w_shp": model.identity[:45].reshape(45, -1).T / 50,
        "w_exp": model.expression[:12].reshape(12, -1).T * 1e3,
        "keypoints": (3 * model.landmarks68[:, None] + np.arange(3)).ravel(),
    }


@pytest.fixture
def regressor(tmp_path, model, basel_arrays):
    (tmp_path / "bfm_noneck_v3.pkl").write_bytes(pickle.dumps(basel_arrays, 3))
    (tmp_path / "tri.pkl").write_bytes(pickle.dumps(model.triangles.T.copy(), 3))
    return BaselRegressor(tmp_path)


def test_decoded_parameters_match_3ddfa_projection(regressor, basel_arrays):
    rng = np.random.default_rng(0)
    camera = np.c_[5e-4 * Rotation.from_euler("xyz", [10, 30, -5], degrees=True).as_matrix(), [60, 70, -40]]
    shape, expression = 1e5 * rng.normal(size=40), rng.normal(size=10)
    vertices = (
        basel_arrays["u"][:, 0] + basel_arrays["w_shp"][:, :40] @ shape + basel_arrays["w_exp"][:, :10] @ expression
    )
    x, y, _ = camera[:, :3] @ vertices.reshape(-1, 3).T + camera[:, 3:]
    expected = np.c_[x - 1, 120 - y] * 2 + [30, 50]
    face = regressor.decode_parameters(np.r_[camera.ravel(), shape, expression], np.array([30, 50, 270, 290]))
    assert np.abs(regressor.model.project_vertices(face)[:, :2] - expected).max() < 0.01


def test_basel_model_has_all_region_labels(regressor):
    assert set(regressor.model.regions) == {0, 1, 2, 3}


@pytest.mark.real_data
def test_regressed_yaw_matches_landmark_fit(real_data_directory, regressor, model):
    image, locator = (
        read_image(real_data_directory / "data/london/neutral_left_3quarter/001_02.jpg"),
        FaceLocator(CropConfig(64)),
    )
    landmarks = locator.predict_landmarks(image, locator.detect_faces(image)[0])
    [regressed], [fitted] = regressor([image], [landmarks]), LandmarkFitter(model)([landmarks])
    assert regressed.pose.yaw == pytest.approx(fitted.pose.yaw, abs=8)
