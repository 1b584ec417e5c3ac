"""Identity, pose and expression metrics of VFRN's output, on the face alone and grouped by the yaw difference."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from forgery.faces.align import extract_five_points
from forgery.faces.basel import EXPRESSION_COUNT
from forgery.faces.identity import FaceEmbedder
from forgery.faces.reconstruct import Reconstructor
from forgery.faces.tddfa import Tddfa, compute_landmark_window
from forgery.parallel.threads import map_in_threads

MAX_FRONTAL_YAW_DEGREES = 20
MAX_THREE_QUARTER_YAW_DEGREES = 60


class PairGroup(NamedTuple):
    """The pairs whose two yaws are within `max_yaw` degrees of frontal, and differ by an angle in `yaw_differences`."""

    suffix: str  # of the group's metrics, and of its keys in a batch
    max_yaw: float
    yaw_differences: tuple[float, float]

    def select_sources(self, source_yaws: np.ndarray, target_yaw: float) -> np.ndarray:
        """Return the boolean mask of the `source_yaws` that form a pair of this group with `target_yaw`."""
        differences, (minimum, maximum) = np.abs(source_yaws - target_yaw), self.yaw_differences
        is_in_range = np.maximum(np.abs(source_yaws), abs(target_yaw)) <= self.max_yaw
        return is_in_range & (differences >= minimum) & (differences < maximum)


PAIR_GROUPS = (
    PairGroup("_of_frontal_pairs", MAX_FRONTAL_YAW_DEGREES, (0, np.inf)),
    PairGroup("_of_45_degree_pairs", MAX_THREE_QUARTER_YAW_DEGREES, (30, 60)),
    PairGroup("_of_90_degree_pairs", MAX_THREE_QUARTER_YAW_DEGREES, (60, np.inf)),
)
GROUP_SUFFIXES = ("", *(group.suffix for group in PAIR_GROUPS))  # "" is a random pair


class FaceAttributes(NamedTuple):
    """Estimates from pixels. For a batch, each field has a leading sample axis."""

    embedding: np.ndarray
    yaw: np.ndarray
    expression: np.ndarray  # the values of 3DDFA_V2's parameter head, in standard deviations


class LikenessEstimator:
    """An estimator of `FaceAttributes`. None of its networks takes part in a training loss."""

    def __init__(self, reconstructor: Reconstructor) -> None:
        self.reconstructor = reconstructor
        self.embedder, self.tddfa = FaceEmbedder(), Tddfa()
        for model in (self.embedder, self.tddfa):  # report a missing model file now, not in the first validation
            model.network.load_session()
        self._reference_cache: dict[int, FaceAttributes] = {}

    def estimate_batch(
        self, images: Sequence[np.ndarray], landmarks: np.ndarray, is_reference: bool = False
    ) -> FaceAttributes:
        """Return the attributes of uint8 `images`. References recur in every validation, so theirs are cached."""
        estimate = self._estimate_reference if is_reference else self._estimate_attributes
        samples = map_in_threads(lambda index: estimate(images[index], landmarks[index]), range(len(images)))
        return FaceAttributes(*map(np.array, zip(*samples, strict=True)))

    def _estimate_reference(self, image: np.ndarray, landmarks: np.ndarray) -> FaceAttributes:
        key = hash((image.tobytes(), landmarks.tobytes()))
        if key not in self._reference_cache:
            self._reference_cache[key] = self._estimate_attributes(image, landmarks)
        return self._reference_cache[key]

    def _estimate_attributes(self, image: np.ndarray, landmarks: np.ndarray) -> FaceAttributes:
        [points], [parameters] = self.tddfa.predict_batch([image], [compute_landmark_window(landmarks)])
        [face] = self.reconstructor.fit_parameters([image], [points])
        embedding = self.embedder(image, extract_five_points(landmarks))
        return FaceAttributes(embedding, np.array(face.pose.yaw), parameters[-EXPRESSION_COUNT:])


def compare_attributes(output: FaceAttributes, source: FaceAttributes, target: FaceAttributes) -> dict[str, np.ndarray]:
    """Return per-sample metrics, and the two embeddings that `reduce_embeddings` consumes."""
    metrics = {
        "csim": np.vecdot(output.embedding, source.embedding),
        "csim_of_true_target": np.vecdot(target.embedding, source.embedding),
        "output_embedding": output.embedding,
        "source_embedding": source.embedding,
    }
    for suffix, face in [("", output), ("_of_unchanged_source", source)]:
        metrics[f"pose_error{suffix}"] = np.abs(face.yaw - target.yaw)
        metrics[f"expression_error{suffix}"] = np.abs(face.expression - target.expression).mean(axis=1)
    return metrics


def reduce_embeddings(results: dict[str, np.ndarray], identities: np.ndarray) -> dict[str, np.ndarray]:
    """Return `results` with each group's embeddings, which are biometric data, replaced by `csim_to_other_people`.

    That is the mean cosine of an output to the sources of all other `identities` in the same group.
    """
    reduced = {name: values for name, values in results.items() if "_embedding" not in name}
    for suffix in GROUP_SUFFIXES:
        if f"output_embedding{suffix}" in results:
            sources = pd.DataFrame(results[f"source_embedding{suffix}"], dtype=float)  # NaN without such a pair
            by_identity = sources.groupby(identities)
            sums = sources.sum() - by_identity.transform("sum")
            counts = sources.count() - by_identity.transform("count")
            means = (sums / counts.where(counts > 0)).to_numpy()
            reduced[f"csim_to_other_people{suffix}"] = np.vecdot(results[f"output_embedding{suffix}"], means)
    return reduced
