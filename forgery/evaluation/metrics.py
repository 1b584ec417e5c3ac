"""Detection metrics (Section 5.1), as fractions. An undefined metric is None, explained by `<name>_reason`."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

FALSE_DETECTION_RATES = {"tdr_1e-4": 1e-4, "tdr_1e-3": 1e-3}
MIN_BOOTSTRAP_IDENTITIES = 10  # with fewer, bootstrap intervals are too narrow


class Roc:
    def __init__(self, scores: np.ndarray, labels: np.ndarray) -> None:
        """Build the ROC curve of `scores`. `labels` must contain both classes."""
        # By counting: torchmetrics would squash logits with a sigmoid, which saturates.
        values, rank = np.unique(scores, return_inverse=True)
        reals, fakes = (np.bincount(rank[labels == label], minlength=len(values))[::-1].cumsum() for label in (0, 1))
        self.n_real, self.n_fake = int(reals[-1]), int(fakes[-1])
        self.fdr, self.tdr = np.r_[0, reals] / self.n_real, np.r_[0, fakes] / self.n_fake

    @property
    def auc(self) -> float:
        return float(np.trapezoid(self.tdr, self.fdr))

    @property
    def eer(self) -> float:
        return float(np.interp(1, self.fdr + self.tdr, self.fdr))

    @property
    def average_precision(self) -> float:
        true_positives, false_positives = self.tdr[1:] * self.n_fake, self.fdr[1:] * self.n_real
        return float(np.diff(self.tdr) @ (true_positives / (true_positives + false_positives)))

    def compute_tdr(self, rate: float) -> float:
        """Return the highest true detection rate whose false detection rate is at most `rate`."""
        return float(self.tdr[np.searchsorted(self.fdr, rate, side="right") - 1])

    def compute_metrics(self) -> dict[str, float]:
        supported = {
            name: self.compute_tdr(rate)
            for name, rate in FALSE_DETECTION_RATES.items()
            if self.n_real >= round(1 / rate)
        }
        return {"auc": self.auc, "ap": self.average_precision, "eer": self.eer, **supported}

    def sample_curve(self) -> dict[str, list[float]]:
        """Return log-spaced ROC points, starting at a false detection rate of 1 / `n_real`."""
        rates = np.unique(np.geomspace(1, self.n_real, 150).round()) / self.n_real
        return {"fdr": rates.tolist(), "tdr": [self.compute_tdr(rate) for rate in rates]}


def mark_metric_missing(name: str, reason: str) -> dict[str, Any]:
    return {name: None, f"{name}_reason": reason}


def compute_detection_metrics(scores: np.ndarray, labels: np.ndarray, identities: np.ndarray) -> dict[str, Any]:
    result: dict[str, Any] = {"n_real": int((labels == 0).sum()), "n_fake": int((labels == 1).sum())}

    def compute_roc_metrics(rows: np.ndarray) -> dict[str, float]:
        return Roc(scores[rows], labels[rows]).compute_metrics() if len(np.unique(labels[rows])) == 2 else {}

    result |= bootstrap_metrics(compute_roc_metrics, identities)
    for name in ["auc", "ap", "eer", *FALSE_DETECTION_RATES]:
        if not result["n_real"] or not result["n_fake"]:
            result |= mark_metric_missing(name, "needs both reals and fakes")
        elif name not in result:
            result |= mark_metric_missing(
                name, f"needs at least {round(1 / FALSE_DETECTION_RATES[name]):,} reals, and has {result['n_real']}"
            )
    return result


def compute_mean_metrics(columns: dict[str, np.ndarray], identities: np.ndarray) -> dict[str, Any]:
    """Return the mean and interval of each column's finite values, omitting columns that have none."""

    def compute_means(rows: np.ndarray) -> dict[str, float]:
        finite = {name: values[rows][np.isfinite(values[rows])] for name, values in columns.items()}
        return {name: float(values.mean()) for name, values in finite.items() if len(values)}

    return bootstrap_metrics(compute_means, identities)


def bootstrap_metrics(
    compute_metrics: Callable[[np.ndarray], dict[str, float]], identities: np.ndarray
) -> dict[str, Any]:
    """Apply `compute_metrics` to all rows and add 95% bootstrap intervals.

    The resampling unit is the identity, because frames of one identity are correlated.
    """
    result: dict[str, Any] = dict(compute_metrics(np.arange(len(identities))))
    resampled = pd.DataFrame(map(compute_metrics, _iter_resample_indices(identities)))
    for name in list(result):
        if name in resampled:
            result[f"{name}_interval"] = resampled[name].quantile([0.025, 0.975]).tolist()
        else:
            result |= mark_metric_missing(
                f"{name}_interval", f"needs at least {MIN_BOOTSTRAP_IDENTITIES} identities or videos"
            )
    return result


def _iter_resample_indices(identities: np.ndarray) -> Iterator[np.ndarray]:
    names, identity_indices = np.unique(identities, return_inverse=True)
    rng = np.random.default_rng(0)
    resample_count = 400 if len(identities) < 20_000 else 100  # large samples have narrow intervals
    for _ in range(resample_count if len(names) >= MIN_BOOTSTRAP_IDENTITIES else 0):
        draw_counts = np.bincount(rng.integers(len(names), size=len(names)), minlength=len(names))
        yield np.repeat(np.arange(len(identities)), draw_counts[identity_indices])
