"""The metrics of Tables I, II and IV, computed from trials."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from forgery.errors import UserError
from forgery.evaluation import synthesis
from forgery.evaluation.metrics import compute_mean_metrics, mark_metric_missing
from forgery.faces import landmark_indices
from forgery.faces.align import extract_five_points
from forgery.faces.basel import EXPRESSION_COUNT
from forgery.faces.identity import FaceEmbedder
from forgery.faces.locate import FaceLocator
from forgery.faces.tddfa import Tddfa, compute_landmark_window
from forgery.generation.evaluation.likeness import MAX_FRONTAL_YAW_DEGREES
from forgery.generation.evaluation.trials import Trial, TrialImage
from forgery.generation.inference.pipeline import Pipeline


def summarise_trials(pipeline: Pipeline, trials: list[Trial], fid_network: str, csim_model: str) -> dict[str, Any]:
    estimator = AttributeEstimator(pipeline)
    identities = _get_source_identities(trials)
    summary = {"n_pairs": len(trials), "n_people": len(set(identities))}
    summary |= compute_mean_metrics(
        {name: np.array([trial.metrics[name] for trial in trials]) for name in trials[0].metrics}, identities
    )
    optional_metrics: dict[str, Callable[[], dict[str, Any]]] = {
        "pose_error": lambda: _compute_pose_errors(trials, estimator),
        "expression_error": lambda: _compute_attribute_errors(
            "expression_error", trials, estimator.estimate_expression, "expression_edit"
        ),
        "eyelid_error": lambda: _compute_attribute_errors(
            "eyelid_error", trials, estimator.estimate_eye_openings, "expression_edit"
        ),
        "fid": lambda: _compute_fid(trials, fid_network),
        "csim": lambda: _compute_csim(trials, csim_model),
    }
    for name, compute_metric in optional_metrics.items():
        try:
            summary |= compute_metric()
        except UserError as error:
            summary |= mark_metric_missing(name, str(error))
    return summary


def _get_source_identities(trials: list[Trial]) -> np.ndarray:
    return np.array([trial.source_identity for trial in trials])


def _group_images_by_metric(name: str, trials: list[Trial], edit: str) -> dict[str, list[TrialImage]]:
    """Return images by metric name: the results and, for a reenactment, also `edit` and the unchanged source."""
    images_by_metric = {name: [trial.result for trial in trials]}
    if trials[0].edits:
        images_by_metric[f"{name}_of_{edit}"] = [trial.edits[edit] for trial in trials]
        images_by_metric[f"{name}_of_unchanged_source"] = [trial.source for trial in trials]
    return images_by_metric


def _compute_attribute_errors(
    name: str, trials: list[Trial], estimate_attribute: Callable[[TrialImage], Any], edit: str
) -> dict[str, Any]:
    expected = np.array([estimate_attribute(trial.target) for trial in trials])
    estimates = {
        key: np.array(list(map(estimate_attribute, images)))
        for key, images in _group_images_by_metric(name, trials, edit).items()
    }
    return compute_mean_metrics(
        {key: np.abs(values - expected).mean(axis=1) for key, values in estimates.items()},
        _get_source_identities(trials),
    )


def _compute_pose_errors(trials: list[Trial], estimator: "AttributeEstimator") -> dict[str, Any]:
    target_yaws = np.array([trial.target.yaw for trial in trials])
    images_by_metric = _group_images_by_metric("pose_error", trials, "pose_edit")
    errors = {
        key: np.abs(list(map(estimator.estimate_yaw, images)) - target_yaws) for key, images in images_by_metric.items()
    }
    is_undetected = np.isnan(errors["pose_error"])
    if is_undetected.all():
        raise UserError(f"no face was detected in any of the {len(trials)} result images")
    return compute_mean_metrics(errors, _get_source_identities(trials)) | {"n_without_face": int(is_undetected.sum())}


def _compute_fid(trials: list[Trial], network_name: str) -> dict[str, Any]:
    real_images = {hash(trial.target.image.tobytes()): trial.target.image for trial in trials}  # targets can repeat
    distance = synthesis.compute_fid(list(real_images.values()), [trial.result.image for trial in trials], network_name)
    return {"fid": distance, "fid_network": network_name}


def _compute_csim(trials: list[Trial], model_name: str) -> dict[str, Any]:
    embedder = FaceEmbedder(model_name)

    def compute_embedding(trial_image: TrialImage) -> np.ndarray:
        return embedder(trial_image.image, extract_five_points(trial_image.landmarks))

    result_embeddings = [compute_embedding(trial.result) for trial in trials]
    source_similarity = np.vecdot([compute_embedding(trial.source) for trial in trials], result_embeddings)
    is_frontal = [max(abs(trial.source.yaw), abs(trial.target.yaw)) <= MAX_FRONTAL_YAW_DEGREES for trial in trials]
    similarities = {
        "csim": source_similarity,
        "csim_of_frontal_pairs": np.where(is_frontal, source_similarity, np.nan),
        "csim_to_target": np.vecdot([compute_embedding(trial.target) for trial in trials], result_embeddings),
    }
    return compute_mean_metrics(similarities, _get_source_identities(trials)) | {"csim_network": Path(model_name).name}


class AttributeEstimator:
    """An estimator of face attributes from pixels.

    Expression and eye openings use network outputs that the fit does not use.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self.reconstructor = pipeline.reconstructor
        self.locator = FaceLocator(pipeline.crop_config)

    def estimate_yaw(self, trial_image: TrialImage) -> float:
        detections = self.locator.detect_faces(trial_image.image)
        if not detections:
            return np.nan
        landmarks = self.locator.predict_landmarks(trial_image.image, detections[0])
        return self.reconstructor([trial_image.image], [landmarks])[0].parameters.pose.yaw

    def estimate_expression(self, trial_image: TrialImage) -> np.ndarray:
        """Return the ten expression values of 3DDFA_V2's parameter head, in standard deviations."""
        window = compute_landmark_window(trial_image.landmarks)
        return self._tddfa.predict_batch([trial_image.image], [window])[1][0, -EXPRESSION_COUNT:]

    def estimate_eye_openings(self, trial_image: TrialImage) -> list[float]:
        """Return each eye's opening from MediaPipe's face mesh, in percent of the eye-to-chin distance."""
        points = self.locator.mediapipe.predict_mesh_landmarks(trial_image.image, trial_image.landmarks)
        height = float(np.linalg.norm(points[8] - points[27]))
        return [
            100 * landmark_indices.measure_opening(points, lids) / height
            for lids in (landmark_indices.LEFT_LIDS, landmark_indices.RIGHT_LIDS)
        ]

    @cached_property
    def _tddfa(self) -> Tddfa:
        return Tddfa()
