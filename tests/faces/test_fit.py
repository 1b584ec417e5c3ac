from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from forgery.faces import landmark_indices
from forgery.faces.crop import CropConfig
from forgery.faces.fit import LandmarkFitter
from forgery.faces.landmark_indices import LIDS, LIP_GAP, measure_opening
from forgery.faces.locate import FaceLocator
from forgery.faces.morphable import EMBEDDED_MODEL_PATH, FaceModel
from forgery.faces.reconstruct import Reconstructor
from forgery.media.images import read_image
from tests.synthetic_faces import reconstruct_face, render_frontal_face, sample_face_parameters


def test_rotation_is_recovered_from_noisy_landmarks(model):
    rng, fitter, errors = np.random.default_rng(0), LandmarkFitter(model), []
    for _ in range(40):
        face = sample_face_parameters(model, rng).replace_angles(yaw=rng.uniform(-90, 90))
        [fitted] = fitter([model.project_landmarks(face) + rng.normal(0, 0.5, (68, 2))])
        assert fitted.expression.min() >= 0 and fitted.expression.max() <= 1
        errors.append(np.degrees(Rotation.from_matrix(fitted.pose.rotation @ face.pose.rotation.T).magnitude()))
    assert np.mean(errors) < 3


def test_fitted_identity_is_nearly_invariant_to_expression(model):
    rng, fitter = np.random.default_rng(1), LandmarkFitter(model)

    def fit_identity_offsets(face):
        return np.tensordot(fitter([model.project_landmarks(face)])[0].identity, model.identity, 1)

    expression_distances, identity_distances = [], []
    for _ in range(20):
        face, donor = sample_face_parameters(model, rng), sample_face_parameters(model, rng)
        baseline = fit_identity_offsets(face)
        new_expression = fit_identity_offsets(face.transfer_expression(donor))
        new_identity = fit_identity_offsets(replace(face, identity=donor.identity))
        expression_distances.append(np.linalg.norm(baseline - new_expression, axis=1).mean())
        identity_distances.append(np.linalg.norm(baseline - new_identity, axis=1).mean())
    assert np.mean(expression_distances) < 0.25 * np.mean(identity_distances)


def test_joint_fit_of_several_frames_reduces_identity_error(model):
    rng, fitter, error_ratios = np.random.default_rng(2), LandmarkFitter(model), []
    for _ in range(8):
        identity = rng.normal(size=len(model.identity))
        frames = [
            model.project_landmarks(replace(sample_face_parameters(model, rng), identity=identity)) for _ in range(8)
        ]
        joint_fits, [single_fit] = fitter(frames), fitter(frames[:1])
        assert all(np.array_equal(face.identity, joint_fits[0].identity) for face in joint_fits)
        joint_error, single_error = (
            np.linalg.norm(np.tensordot(face.identity - identity, model.identity, 1))
            for face in (joint_fits[0], single_fit)
        )
        error_ratios.append(joint_error / single_error)
    assert np.mean(error_ratios) < 0.9


@pytest.mark.parametrize("seed", range(4))
def test_fitted_eye_and_lip_openings_transfer_between_identities(model, seed):
    reconstructor = Reconstructor("embedded", True)
    image, true_landmarks = render_frontal_face(model, seed, eyeBlink=0.6, jawOpen=0.4)
    source = reconstruct_face(reconstructor, *render_frontal_face(model, seed + 10))
    driver = reconstruct_face(reconstructor, image, true_landmarks)
    landmarks = model.project_landmarks(source.parameters.transfer_motion(driver.parameters))
    assert measure_opening(landmarks, LIDS) < 0.3 * measure_opening(source.rendering.landmarks, LIDS)
    assert measure_opening(landmarks, LIP_GAP) == pytest.approx(measure_opening(true_landmarks, LIP_GAP), rel=0.2)


@pytest.mark.real_data
@pytest.mark.parametrize("model_file", ["embedded", "assets/ict_face.npz"])
def test_fit_matches_london_annotations(real_data_directory, model_file):
    model = FaceModel.load(EMBEDDED_MODEL_PATH if model_file == "embedded" else real_data_directory / model_file)
    locator = FaceLocator(CropConfig(64, around="landmarks"))
    is_smile = np.char.find(model.expression_names, "Smile") >= 0
    views = ("neutral_front", "smiling_front", "neutral_left_3quarter", "neutral_right_3quarter")
    for identity in ("001", "002", "003"):
        images = [read_image(next(real_data_directory.glob(f"data/london/{view}/{identity}_*.jpg"))) for view in views]
        landmarks = [locator.predict_landmarks(image, locator.detect_faces(image)[0]) for image in images]
        pupils = (
            np.loadtxt(real_data_directory / f"data/london/neutral_front/{identity}_03.tem", skiprows=1, max_rows=2) / 3
        )
        eyes = np.array(
            [landmarks[0][eye].mean(axis=0) for eye in (landmark_indices.LEFT_EYE, landmark_indices.RIGHT_EYE)]
        )
        assert np.linalg.norm(eyes - pupils, axis=1).max() < 0.08 * np.linalg.norm(pupils[0] - pupils[1])
        faces = LandmarkFitter(model)(landmarks)
        residuals = np.linalg.norm([model.project_landmarks(face) for face in faces] - np.array(landmarks), axis=2)
        assert residuals[:, 17:].mean() < 0.04 * np.linalg.norm(landmarks[0][45] - landmarks[0][36])
        assert faces[1].expression[is_smile].sum() > faces[0].expression[is_smile].sum()
        assert faces[2].pose.yaw < -25 < 25 < faces[3].pose.yaw
