import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics as reference

from forgery.detection.attribution import Attribution, compute_confidence
from forgery.evaluation.attribution import summarise_attribution

ATTRIBUTION = Attribution(["a", "b", "absent"], min_confidence=0)
CLASS_NAMES = ATTRIBUTION.class_names


@pytest.fixture(scope="module")
def scores():
    rng = np.random.default_rng(0)
    kinds = rng.choice(["real", "a", "b", "new", "fake"], 400, p=[0.4, 0.2, 0.1, 0.2, 0.1])
    logits = rng.normal(2 * (kinds[:, None] == np.array(CLASS_NAMES)))
    return pd.DataFrame(
        {
            "dataset": "data",
            "person": np.arange(400) // 4,
            "kind": kinds,
            "top_kind": ATTRIBUTION.find_top_classes(logits),
            "predicted_kind": ATTRIBUTION.classify_faces(logits),
            "confidence": compute_confidence(logits),
            "max_softmax": softmax(logits, axis=1).max(axis=1),
        }
    )


@pytest.fixture(scope="module")
def summary(scores):
    return summarise_attribution(scores, CLASS_NAMES)


def test_closed_set_metrics_match_scikit_learn(scores, summary):
    known = scores[scores.kind.isin(CLASS_NAMES)]
    macro_f1 = reference.f1_score(known.kind, known.top_kind, labels=["real", "a", "b"], average="macro")
    assert summary["accuracy"] == pytest.approx(reference.accuracy_score(known.kind, known.top_kind))
    assert summary["macro_f1"] == pytest.approx(macro_f1)


def test_confusion_matrix_matches_scikit_learn(scores, summary):
    expected = reference.confusion_matrix(scores.kind, scores.top_kind, labels=[*CLASS_NAMES, "new"])
    assert summary["confusion"]["true"] == ["real", "a", "b", "new"]
    assert summary["confusion"]["counts"] == expected[[0, 1, 2, 4], :4].tolist()


def test_open_set_auroc_matches_scikit_learn_without_untyped_fakes(scores, summary):
    typed = scores[scores.kind != "fake"]
    assert summary["open_set_auroc"] == pytest.approx(reference.roc_auc_score(typed.kind == "new", -typed.max_softmax))
    assert summary["n_without_type"] == len(scores) - len(typed)


def test_unknown_rate_counts_faces_below_threshold(scores, summary):
    expected = (scores.max_softmax[scores.kind == "new"] < 0.5).mean()
    assert summary["by_kind"]["new"]["unknown_rate"] == pytest.approx(expected)


def test_open_set_auroc_is_null_without_unknown_types(scores):
    assert summarise_attribution(scores[scores.kind != "new"], CLASS_NAMES)["open_set_auroc"] is None


def test_fitted_threshold_rejects_requested_fraction_of_new_faces():
    validation_logits, new_logits = np.random.default_rng(0).normal(size=(2, 20_000, 4))
    fitted = ATTRIBUTION.fit_min_confidence(validation_logits, 0.1)
    assert (fitted.classify_faces(new_logits) == "unknown").mean() == pytest.approx(0.1, abs=0.01)
