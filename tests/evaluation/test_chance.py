import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from forgery.evaluation.chance import is_at_chance
from forgery.evaluation.metrics import compute_detection_metrics


@pytest.mark.parametrize(("interval", "expected"), [([0.45, 0.7], True), ([0.2, 0.4], True), ([0.51, 0.7], False)])
def test_auc_is_at_chance_unless_interval_is_above_one_half(interval, expected):
    assert is_at_chance({"auc": np.mean(interval), "auc_interval": interval}) == expected


def test_auc_without_interval_matches_mann_whitney_test():
    rng, labels, results = np.random.default_rng(0), np.arange(40) % 2, []
    for shift in np.linspace(0, 1.5, 30):
        scores = rng.normal(shift * labels)
        p = mannwhitneyu(scores[labels == 1], scores[labels == 0], use_continuity=False, alternative="greater").pvalue
        results.append(is_at_chance(compute_detection_metrics(scores, labels, np.zeros(40))))
        assert results[-1] == (p >= 0.025)
    assert set(results) == {True, False}


def test_missing_auc_is_not_at_chance():
    assert not is_at_chance({"auc": None})
