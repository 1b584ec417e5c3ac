"""Detection of crops outside the distribution that set the threshold, where the false-alarm rate does not hold.

The test uses pixel statistics instead of network features, so it applies to every model.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import cv2
import numpy as np

BLUR_SIGMAS_PIXELS = (0.6, 1.2, 2.4, 4.8, 9.6)  # for a crop size of 160 pixels
LEVEL_COUNT = 1 + len(BLUR_SIGMAS_PIXELS)
INLIER_FRACTION = 0.99  # of new samples from the reference distribution
MIN_GREY_FRACTION = 0.25  # of the reference set, for greyscale crops to count as inliers
LEVEL_TOLERANCE = 0.05  # minimum relative deviation of each level, which covers a phone's denoising


def compute_texture_features(crop: np.ndarray) -> np.ndarray:
    """Return the log brightness of `crop`, its log median contrast at each scale, and 1 if it is greyscale.

    The median is robust to a line of text or a logo, which covers few pixels.
    """
    grey = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY).astype(np.float32)
    blurred = [
        grey,
        *(cv2.GaussianBlur(grey, (0, 0), max(sigma * len(grey) / 160, sigma / 2)) for sigma in BLUR_SIGMAS_PIXELS),
    ]
    bands = np.abs(np.diff(blurred, axis=0)).reshape(len(BLUR_SIGMAS_PIXELS), -1)
    levels = np.r_[grey.mean(), _compute_row_medians(bands)]
    return np.r_[np.log(levels + 0.05), np.ptp(crop[::4, ::4], axis=2).mean() < 1]


def _compute_row_medians(values: np.ndarray) -> np.ndarray:
    """Return `np.median(values, axis=1)` in a third of the time. NumPy vectorises a partition at one index only."""
    count = values.shape[1]
    partitioned = np.partition(values, count // 2, axis=1)
    return (partitioned[:, : (count + 1) // 2].max(axis=1) + partitioned[:, count // 2]) / 2


@dataclass(frozen=True)
class OutOfDistribution:
    """A Gaussian over the reference set's texture features, with a `limit` on the squared Mahalanobis distance."""

    mean: list[float]
    precision: list[list[float]]
    limit: float
    covers_grey: bool = False  # greyscale input shifts the scores unless the model was trained on it

    @classmethod
    def fit(cls, textures: Iterable[np.ndarray], trained_on_grey: bool = False) -> Self:
        from scipy.special import fdtri

        features = np.array(list(textures))
        levels, is_grey = features[:, :-1], features[:, -1]
        count = len(features)
        covariance = np.cov(levels.T, ddof=int(count > 1)) + LEVEL_TOLERANCE**2 * np.eye(LEVEL_COUNT)
        gaussian = cls(levels.mean(axis=0).tolist(), np.linalg.inv(covariance).tolist(), 0)
        # Hotelling's bound allows for a small reference, and the empirical quantile for heavy tails.
        degrees_of_freedom = max(count - LEVEL_COUNT, 3)
        hotelling_limit = (
            LEVEL_COUNT
            * (count**2 - 1)
            / (count * degrees_of_freedom)
            * fdtri(LEVEL_COUNT, degrees_of_freedom, INLIER_FRACTION)
        )
        empirical_limit = np.quantile([gaussian.compute_distance(texture) for texture in features], INLIER_FRACTION)
        covers_grey = trained_on_grey or bool(is_grey.mean() >= MIN_GREY_FRACTION)
        return cls(gaussian.mean, gaussian.precision, float(max(hotelling_limit, empirical_limit)), covers_grey)

    def extend_to_cover(self, textures: list[np.ndarray]) -> Self:
        """Return a copy whose `limit` and `covers_grey` also accept `textures` as inliers."""
        required_limit = float(np.quantile(list(map(self.compute_distance, textures)), INLIER_FRACTION))
        has_grey = bool(np.mean([texture[-1] for texture in textures]) >= MIN_GREY_FRACTION)
        return replace(self, limit=max(self.limit, required_limit), covers_grey=self.covers_grey or has_grey)

    def compute_distance(self, texture: np.ndarray) -> float:
        """Return the squared Mahalanobis distance of `texture` from `mean`."""
        offset = texture[:-1] - self.mean
        return float(offset @ self.precision @ offset)

    def is_outlier(self, texture: np.ndarray) -> bool:
        return self.compute_distance(texture) > self.limit or bool(texture[-1] and not self.covers_grey)


def migrate_from_version_2(stored_fields: dict[str, Any]) -> dict[str, Any]:
    """Marginalise the five peak-contrast levels of format version 2 out of the Gaussian in `stored_fields`."""
    covariance = np.linalg.inv(stored_fields["precision"])[:LEVEL_COUNT, :LEVEL_COUNT] + LEVEL_TOLERANCE**2 * np.eye(
        LEVEL_COUNT
    )
    limit = stored_fields["limit"] * 16.8 / 24.7  # the 99% quantiles of χ² with six and with eleven degrees of freedom
    return stored_fields | {
        "mean": stored_fields["mean"][:LEVEL_COUNT],
        "precision": np.linalg.inv(covariance).tolist(),
        "limit": limit,
    }
