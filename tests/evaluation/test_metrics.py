import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from sklearn.metrics import jaccard_score, roc_auc_score, roc_curve

from forgery.evaluation.maps import compute_map_metrics
from forgery.evaluation.metrics import Roc, compute_detection_metrics
from forgery.evaluation.summary import summarise_scores


@given(st.integers(0, 10**6), st.sampled_from([0.01, 1, 1000]), st.sampled_from([0, 500]), st.booleans())
def test_agrees_with_scikit_learn_on_large_logits_and_ties(seed, scale, offset, ties):
    rng = np.random.default_rng(seed)
    labels = np.r_[np.zeros(2000, int), np.ones(300, int)]
    scores = rng.normal(2 * labels).round(1 if ties else 9) * scale + offset
    roc, (false, true, _) = Roc(scores, labels), roc_curve(labels, scores, drop_intermediate=False)
    assert roc.auc == pytest.approx(roc_auc_score(labels, scores), abs=1e-12)
    assert roc.eer == pytest.approx(brentq(lambda rate: 1 - rate - np.interp(rate, false, true), 0, 1), abs=1e-6)
    assert roc.compute_tdr(1e-3) == true[false <= 1e-3].max()


@pytest.mark.parametrize("real_count", [999, 1000])
def test_tdr_requires_minimum_real_count(real_count):
    labels = np.r_[np.zeros(real_count, int), np.ones(5, int)]
    result = compute_detection_metrics(labels * 1.0, labels, np.arange(len(labels)) % 3)
    assert result["tdr_1e-3"] == (1 if real_count == 1000 else None)
    assert result["tdr_1e-4"] is None and "10,000 reals" in result["tdr_1e-4_reason"]


def test_auc_is_none_for_single_class():
    result = compute_detection_metrics(np.arange(4.0), np.ones(4, int), np.arange(4))
    assert result["auc"] is None and "both" in result["auc_reason"]


def test_duplicate_frames_do_not_narrow_interval():
    labels = np.arange(60) % 2
    scores, identities = np.random.default_rng(0).normal(labels), np.arange(60)
    once = compute_detection_metrics(scores, labels, identities)
    repeated = compute_detection_metrics(*(np.repeat(column, 20) for column in (scores, labels, identities)))
    assert repeated["auc_interval"] == pytest.approx(once["auc_interval"])
    assert np.ptp(once["auc_interval"]) == pytest.approx(2 * 1.96 * 0.062, rel=0.25)  # Hanley and McNeil


def create_maps(*rows):
    return torch.tensor(rows, dtype=torch.float32)[:, None, None]


@pytest.mark.parametrize(
    ("predicted", "true", "iinc"),
    [
        ([0, 0, 0, 0], [0, 0, 0, 0], 0),
        ([1, 0, 1, 0], [1, 0, 1, 0], 0),
        ([0, 0, 0, 0], [1, 1, 1, 1], 0.5),
        ([1, 0, 0, 0], [0, 0, 0, 0], 1 / (3 - 0.25)),
        ([1, 1, 0, 0], [0, 0, 1, 1], 1),
        ([0.11, 0.11, 0.11, 0.09], [1, 1, 1, 1], (1 - 0.75) / 2),
    ],
)
def test_iinc(predicted, true, iinc):
    assert compute_map_metrics(create_maps(predicted), create_maps(true))["iinc"].item() == pytest.approx(iinc)


def test_iou_cosine_and_pbca():
    predicted, true = np.random.default_rng(0).random((2, 50)) < 0.4
    result = compute_map_metrics(create_maps(predicted.tolist(), [0] * 50), create_maps(true.tolist(), [0] * 50))
    assert result["iou"][0].item() == pytest.approx(jaccard_score(true, predicted))
    assert result["cosine"][0].item() == pytest.approx((predicted & true).sum() / np.sqrt(predicted.sum() * true.sum()))
    assert result["pbca"].tolist() == pytest.approx([(predicted == true).mean(), 1])
    assert result["iou"][1].isnan()


def test_summary_aggregates_videos_fake_types_and_masks():
    scores = pd.DataFrame(
        {
            "video": ["a", "a", "b", "b", "c", "c"],
            "kind": ["real", "real", "swap", "swap", "edit", "edit"],
            "logit": [0, 4, 3, 3, 1, 1],
            "has_mask": [True] * 4 + [False] * 2,
            "iou": [np.nan, np.nan, 0.4, 0.6, np.nan, np.nan],
        }
    )
    scores = scores.assign(label=(scores.kind != "real") * 1, person=scores.video, score=scores.logit / 4, dataset="d")
    summary = summarise_scores(scores.assign(whole=False, map_mean=-scores.logit, iinc=0.0, cosine=0.0, pbca=1.0), 0.5)
    assert (summary["n_fake"], summary["video_n_fake"], summary["video_auc"]) == (4, 2, 0.5)
    assert summary["by_kind"]["swap"]["n_fake"] == 2
    assert (summary["maps"]["fake"]["n_masks"], summary["maps"]["fake"]["iou"]) == (2, 0.5)
    assert summary["by_kind"]["edit"]["iou"] is None and summary["maps"]["all"]["iou"] is None
    assert (summary["false_alarm_rate"], summary["detection_rate"]) == (0.5, 0.5)


def test_fake_type_is_compared_with_reals_of_same_dataset():
    rows = [("a", "real", 0), ("a", "swap", 1), ("b", "real", 2), ("b", "edit", 3), ("c", "gan", 1)]
    scores = pd.DataFrame(rows, columns=["dataset", "kind", "logit"]).assign(person="p", video="")
    by_kind = summarise_scores(scores.assign(label=(scores.kind != "real") * 1), None)["by_kind"]
    assert {kind: metrics["auc"] for kind, metrics in by_kind.items()} == {"swap": 1, "edit": 1, "gan": 0.5}
