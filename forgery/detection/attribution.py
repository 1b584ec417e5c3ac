"""Attribution: the mapping from a model's class logits to a fake type, or to "unknown"."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from forgery.detection.calibration import compute_lower_threshold

UNKNOWN_TYPE = "unknown"


@dataclass(frozen=True)
class Attribution:
    fake_types: list[str]  # the names of classes 1 and above; class 0 is real
    # A face with a lower confidence is of an unknown type. None if the val split was too small to fit it.
    min_confidence: float | None = None

    @property
    def class_names(self) -> list[str]:
        return ["real", *self.fake_types]

    def fit_min_confidence(self, class_logits: np.ndarray, reject_rate: float) -> Self:
        """Fit the threshold to faces of known classes, so that at most `reject_rate` of new ones fall below it."""
        return replace(self, min_confidence=compute_lower_threshold(compute_confidence(class_logits), reject_rate))

    def find_top_classes(self, class_logits: np.ndarray) -> np.ndarray:
        """Return the name of the most probable class for each row of the (N, class_count) `class_logits`."""
        return np.array(self.class_names)[class_logits.argmax(axis=1)]

    def classify_faces(self, class_logits: np.ndarray) -> np.ndarray:
        """Return the result of `find_top_classes`, with "unknown" where the confidence is below `min_confidence`."""
        min_confidence = -math.inf if self.min_confidence is None else self.min_confidence
        is_rejected = compute_confidence(class_logits) < min_confidence
        return np.where(is_rejected, UNKNOWN_TYPE, self.find_top_classes(class_logits))


def compute_confidence(class_logits: np.ndarray) -> np.ndarray:
    """Return the log-odds of each row's most probable class. It ranks as the maximum softmax, but does not saturate."""
    ascending = np.sort(class_logits.astype(float), axis=1)
    return ascending[:, -1] - np.logaddexp.reduce(ascending[:, :-1], axis=1)
