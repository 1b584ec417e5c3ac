"""The mapping from logit to probability, and the two decision thresholds, all fitted on validation data."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

MIN_TAIL_SAMPLES = 10  # number of highest real scores required to estimate `Calibration.tail`


@dataclass(frozen=True)
class Calibration:
    slope: float = 1
    offset: float = 0
    false_alarm_rate: float | None = None
    threshold: float | None = None  # higher scores are classified as fake; None if there were too few real identities
    false_alarm_interval: list[float] | None = None  # 95% confidence interval of the true false-alarm rate
    miss_rate: float | None = None
    real_threshold: float | None = None  # at most `miss_rate` of fakes score lower; None if there were too few fakes
    # Scale of the exponential upper tail of real log-odds. The default of 1 holds for any calibrated score.
    tail: float = 1

    @classmethod
    def fit_platt(cls, logits: np.ndarray, labels: np.ndarray) -> Self:
        """Fit class-balanced Platt scaling to `logits`. The slope is positive, so the ranking is preserved."""
        from scipy.optimize import minimize  # imported lazily, because inference does not need SciPy

        is_fake = labels == 1
        logit_std = float(logits.std()) or 1.0
        class_size = np.where(is_fake, is_fake.sum(), (~is_fake).sum())
        # Smoothed targets keep the slope finite if the classes are separable.
        target = np.where(is_fake, (class_size + 1) / (class_size + 2), 1 / (class_size + 2))

        def compute_loss(coefficients: np.ndarray) -> float:
            log_odds = coefficients[0] * logits / logit_std + coefficients[1]
            return float(((np.logaddexp(0, log_odds) - target * log_odds) / class_size).sum())

        slope, offset = map(float, minimize(compute_loss, [1.0, 0.0], bounds=[(0.01, None), (None, None)]).x)
        return cls(slope / logit_std, offset)

    def fit_fake_threshold(self, real_logits: np.ndarray, false_alarm_rate: float, identity_count: int) -> Self:
        from scipy.special import betaincinv

        if identity_count < compute_min_sample_size(false_alarm_rate):  # frames are not independent samples
            return replace(self, false_alarm_rate=false_alarm_rate, threshold=None, false_alarm_interval=None)
        # A new real exceeds the k-th highest of n with probability k / (n + 1).
        k, identity_rank = (
            max(math.floor(false_alarm_rate * (count + 1)), 1) for count in (len(real_logits), identity_count)
        )
        descending_logits = np.sort(real_logits)[::-1]
        tail_count = max(len(real_logits) // 10, MIN_TAIL_SAMPLES)
        tail = 1.0
        if identity_count >= 2 * tail_count:
            tail = float(self.slope * np.mean(descending_logits[:tail_count] - descending_logits[tail_count]))
        return replace(
            self,
            false_alarm_rate=false_alarm_rate,
            threshold=float(self.to_score(descending_logits[k - 1])),
            false_alarm_interval=betaincinv(identity_rank, identity_count + 1 - identity_rank, [0.025, 0.975]).tolist(),
            tail=tail,
        )

    def fit_real_threshold(self, fake_logits: np.ndarray, miss_rate: float) -> Self:
        if (logit := compute_lower_threshold(fake_logits, miss_rate)) is None:
            return replace(self, miss_rate=None, real_threshold=None)
        return replace(self, miss_rate=miss_rate, real_threshold=float(self.to_score(logit)))

    def to_log_odds(self, logits: np.ndarray | float) -> np.ndarray:
        return self.slope * np.asarray(logits, float) + self.offset

    def to_score(self, logits: np.ndarray | float) -> np.ndarray:
        return to_probability(self.to_log_odds(logits))

    def to_logit(self, score: float) -> float:
        score = min(max(score, 1e-15), 1 - 1e-15)
        return (math.log(score / (1 - score)) - self.offset) / self.slope

    @property
    def effective_real_threshold(self) -> float | None:
        """Return the score below which a face is classified as real.

        It is at most `threshold`, and 0 if not measured.
        """
        return None if self.threshold is None else min(self.real_threshold or 0.0, self.threshold)

    def compute_fake_threshold(self, trial_count: float = 1) -> float | None:
        """Return the per-trial threshold at which `trial_count` trials together keep `false_alarm_rate`."""
        if self.threshold is None or trial_count <= 1:
            return self.threshold
        return float(
            to_probability(self.to_log_odds(self.to_logit(self.threshold)) + self.tail * math.log(trial_count))
        )


def to_probability(log_odds: np.ndarray | float) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -log_odds))


def compute_lower_threshold(values: np.ndarray, rate: float) -> float | None:
    """Return the threshold that at most `rate` of new values fall below, or None if there are too few `values`."""
    # A new value is below the k-th lowest of n with probability k / (n + 1).
    k = math.floor(round(rate * (len(values) + 1), 9))
    return float(np.sort(values)[k - 1]) if k else None


def compute_min_sample_size(rate: float) -> int:
    return math.ceil(round(1 / rate, 9)) - 1
