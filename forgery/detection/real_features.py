"""A Gaussian model of a detector's features on real faces. `forgery adapt` samples it to limit false alarms."""

from typing import Self

import numpy as np
import torch
from torch import Tensor

from forgery.checkpoints.metadata import FrozenModel

MAX_SAMPLES = 640
MAX_DIRECTIONS = 64
MIN_SAMPLES_PER_DIRECTION = 10  # with fewer, a direction would describe a single identity


class RealFeatureDistribution(FrozenModel):
    mean: Tensor  # (D,)
    scale: Tensor  # (D,) the standard deviations
    directions: Tensor  # (k, D) the principal components of the standardised features, one standard deviation long

    @classmethod
    def fit(cls, features: np.ndarray) -> Self | None:
        """Fit the distribution to (N, D) `features`, or return None if N is below `MIN_SAMPLES_PER_DIRECTION`."""
        if len(features) < MIN_SAMPLES_PER_DIRECTION:
            return None
        indices = torch.from_numpy(np.random.default_rng(0).permutation(len(features))[:MAX_SAMPLES])
        samples = torch.tensor(features)[indices].float()
        mean, scale = samples.mean(dim=0), samples.std(dim=0)
        scale = scale + 0.01 * scale.mean() + 1e-9
        _, singular_values, directions = torch.linalg.svd((samples - mean) / scale, full_matrices=False)
        direction_count = min(len(samples) // MIN_SAMPLES_PER_DIRECTION, MAX_DIRECTIONS)
        directions = directions * singular_values[:, None] / len(samples) ** 0.5
        return cls(mean=mean, scale=scale, directions=directions[:direction_count].half())

    def sample_features(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return (`count`, D) feature vectors sampled from the distribution."""
        directions = self.directions.float().numpy()
        residual_std = np.sqrt((1 - np.square(directions).sum(axis=0)).clip(min=0))
        standardised = rng.standard_normal((count, len(directions))) @ directions
        standardised += residual_std * rng.standard_normal((count, len(residual_std)))
        return self.mean.numpy() + self.scale.numpy() * standardised
