"""The interface that the PyTorch and ONNX Runtime scorers implement."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from forgery.detection.attribution import Attribution
from forgery.detection.calibration import Calibration
from forgery.detection.out_of_distribution import OutOfDistribution
from forgery.faces.crop import CropConfig

MAX_CPU_BATCH_PIXELS = 200_000  # the activations of a larger batch exceed the CPU cache


@dataclass(frozen=True)
class ModelMetadata:
    crop: CropConfig
    calibration: Calibration
    out_of_distribution: OutOfDistribution | None
    provenance: dict[str, str]  # the training data, method and budget, as display text
    threshold_set_on: str
    attribution: Attribution | None = None


class Scores(NamedTuple):
    logit: np.ndarray  # (B,)
    map: np.ndarray | None = None  # (B, h, w)
    generated: np.ndarray | None = None  # (B,) the log-odds of a generated face against an edited one
    features: np.ndarray | None = None  # (B, D)
    class_logits: np.ndarray | None = None  # (B, class_count), from an attribution model


class Scorer(Protocol):
    metadata: ModelMetadata
    batch_size: int

    def __call__(self, inputs: dict[str, np.ndarray]) -> Scores:
        """Score `inputs`, a batch of uint8 `images` and the model's extras."""


def compute_cpu_batch_size(crop: CropConfig) -> int:
    return max(MAX_CPU_BATCH_PIXELS // (crop.frames * crop.size**2), 1)
