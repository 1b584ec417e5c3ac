import numpy as np
import pytest
from scipy.special import logit
from scipy.stats import norm

from forgery.detection.calibration import Calibration

LABELS = np.r_[np.zeros(8000, int), np.ones(2000, int)]


def fit_calibration(logits, labels, identity_count):
    return Calibration.fit_platt(logits, labels).fit_fake_threshold(logits[labels == 0], 0.05, identity_count)


def test_platt_scaling_recovers_true_log_odds():
    calibration = Calibration.fit_platt(50 * np.random.default_rng(0).normal(2 * LABELS), LABELS)
    assert (50 * calibration.slope, calibration.offset) == pytest.approx((2, -2), abs=0.15)


def test_threshold_keeps_false_alarm_rate_on_new_samples():
    rng = np.random.default_rng(0)
    calibration = fit_calibration(50 * rng.normal(2 * LABELS), LABELS, identity_count=8000)
    real_scores = calibration.to_score(50 * rng.normal(size=50000))
    assert np.mean(real_scores > calibration.threshold) == pytest.approx(0.05, abs=0.008)


def test_too_few_identities_give_no_threshold():
    assert fit_calibration(np.random.default_rng(0).normal(LABELS), LABELS, identity_count=18).threshold is None


def test_interval_covers_true_false_alarm_rate():
    rng, labels, is_covered = np.random.default_rng(0), np.r_[np.zeros(124, int), np.ones(50, int)], []
    for _ in range(200):
        calibration = fit_calibration(rng.normal(2 * labels), labels, identity_count=124)
        low, high = calibration.false_alarm_interval
        is_covered.append(low < norm.sf((logit(calibration.threshold) - calibration.offset) / calibration.slope) < high)
    assert np.mean(is_covered) == pytest.approx(0.95, abs=0.035)


def test_thresholds_keep_their_error_rates_on_held_out_logits():
    rng, error_rates = np.random.default_rng(0), []
    for _ in range(200):
        calibration = Calibration().fit_fake_threshold(rng.normal(-1, 1, 99), 0.05, 99)
        calibration = calibration.fit_real_threshold(rng.normal(1, 1, 99), 0.1)
        real_scores, fake_scores = (calibration.to_score(rng.normal(mean, 1, 500)) for mean in (-1, 1))
        false_alarm_rate = np.mean(real_scores > calibration.threshold)
        miss_rate = np.mean(fake_scores < calibration.effective_real_threshold)
        error_rates.append([false_alarm_rate, miss_rate])
    assert np.mean(error_rates, axis=0) == pytest.approx([0.05, 0.1], abs=0.007)


def test_no_score_is_real_with_too_few_fakes():
    calibration = Calibration().fit_fake_threshold(np.arange(20.0), 0.05, 20).fit_real_threshold(np.zeros(8), 0.1)
    assert calibration.effective_real_threshold == 0
