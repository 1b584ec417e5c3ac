from dataclasses import replace

import numpy as np
import pytest

import forgery
from forgery.errors import UserError
from tests.synthetic_media import create_texture


@pytest.fixture
def scorers(detector_run, monkeypatch):
    """Return a float32 scorer and a bfloat16 scorer for the same run."""
    monkeypatch.setattr("forgery.inference.torch_scorer.has_bf16", lambda on_gpu: True)
    return [forgery.load_detector(detector_run, "cpu", fast=fast).scorer for fast in (False, True)]


def test_fast_scores_are_within_tolerance_of_float32(scorers):
    inputs = {"images": np.array([create_texture(seed) for seed in range(24)])}
    expected, actual = (scorer.metadata.calibration.to_score(scorer(inputs).logit) for scorer in scorers)
    assert 0 < np.abs(actual - expected).max() < 0.05


def test_fast_rejects_model_that_exceeds_tolerance(scorers):
    exact_scorer, fast_scorer = scorers
    inputs = {"images": create_texture(0)[None]}
    offset = -1e5 * float(exact_scorer(inputs).logit[0])
    steep_calibration = replace(fast_scorer.metadata.calibration, slope=1e5, offset=offset)
    fast_scorer.metadata = replace(fast_scorer.metadata, calibration=steep_calibration)
    with pytest.raises(UserError, match=r"tolerance is 0\.05\. Omit --fast"):
        fast_scorer(inputs)


def test_fast_rejects_hardware_without_bfloat16(detector_run, monkeypatch):
    monkeypatch.setattr("forgery.inference.torch_scorer.has_bf16", lambda on_gpu: False)
    with pytest.raises(UserError, match="device=cpu lacks"):
        forgery.load_detector(detector_run, "cpu", fast=True)
