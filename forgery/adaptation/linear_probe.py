"""An extra linear output on a detector's frozen features, fitted to a few examples of a new fake type."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from forgery.detection.calibration import Calibration
from forgery.detection.real_features import RealFeatureDistribution

FOLD_COUNT = 5
SAMPLED_REAL_COUNT = 300
RIDGE_PENALTY = 0.1  # relative to the features' total variance
PROBE_FALSE_ALARM_FRACTION = 1 / 3  # of the false-alarm rate; the original detector gets the remainder
RAISED_REAL_FRACTION = 0.15  # of the reals, whose probe logit exceeds the detector's median logit on reals
# Reals of other sources vary up to three times as much as the sampled ones, so the threshold moves towards the fakes.
MARGIN_FRACTION = 0.75  # of the gap between the reals' threshold and the `LOW_FAKE_QUANTILE` of the fakes
LOW_FAKE_QUANTILE = 0.1


class LabelledFeatures(NamedTuple):
    """Arrays with one row for each file."""

    features: np.ndarray
    logits: np.ndarray  # of the detector before adaptation
    labels: np.ndarray
    groups: np.ndarray  # equal for files of one identity


class LinearProbe(NamedTuple):
    weight: np.ndarray
    bias: float
    held_out_logits: np.ndarray  # of the adapted detector, each from a fit that excludes the file's group


@dataclass(frozen=True)
class LinearProbeFitter:
    calibration: Calibration  # must have a `threshold`
    real_distribution: RealFeatureDistribution | None

    def __call__(self, examples: LabelledFeatures) -> LinearProbe:
        """Fit a probe to `examples`. Held-out outputs set its scale, as the training examples are always separable."""
        folds = _assign_folds(examples)
        held_out_outputs = np.zeros(len(examples.labels))
        for fold in np.unique(folds):
            weight, bias = self._fit_ridge(examples.features[folds != fold], examples.labels[folds != fold])
            held_out_outputs[folds == fold] = examples.features[folds == fold] @ weight + bias
        weight, bias = self._fit_ridge(examples.features, examples.labels)
        sampled_outputs = self._sampled_reals[1] @ weight + bias if self.real_distribution else None
        slope, offset = self._fit_logit_scale(held_out_outputs, examples, sampled_outputs)
        scaled_logits = self.calibration.slope * np.stack([examples.logits, slope * held_out_outputs + offset])
        held_out_logits = np.logaddexp(*scaled_logits) / self.calibration.slope
        return LinearProbe(slope * weight, slope * bias + offset, held_out_logits)

    def _fit_ridge(self, features: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the weight and bias that regress fake `features` to 1, and real and sampled real features to 0."""
        subsets = [features[labels == 1], features[labels == 0]]
        subset_weights = [0.5, 0.5]
        if self.real_distribution:
            subsets.append(self._sampled_reals[0])
            subset_weights = [0.5, 0.35, 0.15]
        sizes = np.array([len(subset) for subset in subsets])
        rows = np.concatenate(subsets)
        targets = np.arange(len(rows)) < sizes[0]
        row_weights = np.repeat(subset_weights / sizes, sizes)
        mean = row_weights @ rows
        std = np.sqrt(row_weights @ np.square(rows - mean)) + 1e-9
        standardised = (rows - mean) / std
        # Solve the dual form, as there are far fewer rows than features.
        penalty = RIDGE_PENALTY * standardised.shape[1] / len(features) / row_weights
        weight = standardised.T @ np.linalg.solve(standardised @ standardised.T + np.diag(penalty), targets - 0.5) / std
        return weight, 0.5 - float(mean @ weight)

    def _fit_logit_scale(
        self, outputs: np.ndarray, examples: LabelledFeatures, sampled_outputs: np.ndarray | None
    ) -> tuple[float, float]:
        """Return the slope and offset from `outputs` to logits.

        Most reals get a logit that is negligible beside the detector's, which preserves the ranking of known fakes.
        """
        calibration = self.calibration
        assert calibration.threshold is not None and calibration.false_alarm_rate
        is_real = examples.labels == 0
        rate = min(PROBE_FALSE_ALARM_FRACTION * calibration.false_alarm_rate, RAISED_REAL_FRACTION / 2)
        z_scores = -ndtri([RAISED_REAL_FRACTION, rate])
        real_outputs = [values for values in (outputs[is_real], sampled_outputs) if values is not None]
        low_output, high_output = np.max([values.mean() + z_scores * values.std(ddof=1) for values in real_outputs], 0)
        high_logit = calibration.to_logit(calibration.threshold)
        low_logit = min(float(np.median(examples.logits[is_real])), high_logit - 2 / calibration.slope)
        slope = (high_logit - low_logit) / max(high_output - low_output, 1e-3)
        margin = MARGIN_FRACTION * max(np.quantile(outputs[~is_real], LOW_FAKE_QUANTILE) - high_output, 0)
        return float(slope), float(high_logit - slope * (high_output + margin))

    @cached_property
    def _sampled_reals(self) -> np.ndarray:
        """Return two independent samples of real features: the first fits the probe, and the second sets its scale."""
        assert self.real_distribution
        features = self.real_distribution.sample_features(2 * SAMPLED_REAL_COUNT, np.random.default_rng(0))
        return features.reshape(2, SAMPLED_REAL_COUNT, -1)


def _assign_folds(examples: LabelledFeatures) -> np.ndarray:
    """Assign groups to folds round-robin in order of their fraction of fakes, so that each fold has both classes."""
    group_ids, group_indices = np.unique(examples.groups, return_inverse=True)
    fake_fractions = np.bincount(group_indices, examples.labels) / np.bincount(group_indices)
    return (fake_fractions.argsort(kind="stable").argsort() % min(FOLD_COUNT, len(group_ids)))[group_indices]
