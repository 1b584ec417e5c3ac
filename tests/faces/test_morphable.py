import numpy as np
import pytest

from forgery.errors import UserError
from forgery.faces import landmark_indices
from forgery.faces.morphable import EMBEDDED_MODEL_PATH, FaceModel, Pose
from tests.synthetic_faces import sample_face_parameters


def test_embedded_model_is_under_5_megabytes():
    assert EMBEDDED_MODEL_PATH.stat().st_size < 5e6


def test_embedded_model_is_symmetric(model):
    points = model.mean[model.landmarks68]
    assert np.abs(points[landmark_indices.MIRRORED] * [-1, 1, 1] - points).max() < 0.05


def test_pose_angle_sign_conventions():
    z_axis, x_axis = np.array([[0, 0, 1.0]]), np.array([[1.0, 0, 0]])
    assert Pose(1, np.zeros(2), yaw=30).project_points(z_axis)[0, 0] == pytest.approx(0.5)
    assert Pose(1, np.zeros(2), pitch=30).project_points(z_axis)[0, 1] == pytest.approx(0.5)
    assert Pose(1, np.zeros(2), roll=30).project_points(x_axis)[0, 1] == pytest.approx(-0.5)


def test_transfer_replaces_only_rotation_and_expression(model):
    rng = np.random.default_rng(3)
    source, driver = sample_face_parameters(model, rng), sample_face_parameters(model, rng)
    result = source.transfer_rotation(driver).transfer_expression(driver)
    assert result.identity is source.identity and result.expression is driver.expression
    assert np.allclose(result.pose.rotation, driver.pose.rotation)
    assert result.pose.scale == source.pose.scale


def test_invalid_model_file_raises_user_error(tmp_path):
    arrays = dict(np.load(EMBEDDED_MODEL_PATH))
    for overrides in [
        {"triangles": arrays["triangles"] + 1},
        {"mean": np.array([print])},
        {"regions": arrays["regions"][1:]},
    ]:
        np.savez(tmp_path / "a.npz", **arrays | overrides)
        with pytest.raises(UserError, match=r"a\.npz"):
            FaceModel.load(tmp_path / "a.npz")
