import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as reference

from forgery import UserError
from forgery.components import validate_trust
from forgery.config.compose import load_builtin_config, to_settings
from forgery.evaluation.custom import CustomMetrics, MetricEvaluator, to_strictly_monotonic
from forgery.evaluation.summary import summarise_scores
from tests.helpers import compose_config

AUROC = {"auroc": {"_target_": "torchmetrics.classification.AUROC"}}


def build_builtin_metrics(class_count=None):
    names = ["accuracy", "f1", "precision", "recall", "calibration_error"]
    return CustomMetrics.from_configs({name: dict(load_builtin_config("metrics", name)) for name in names}, class_count)


def compute_calibration_error(probabilities, outcomes):
    bins = (probabilities * 15).astype(int)
    return np.abs(np.bincount(bins, probabilities) - np.bincount(bins, outcomes)).sum() / len(bins)


def test_binary_metrics_match_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=300)
    scores = expit(rng.normal(labels - 0.2))
    expected = {
        "accuracy": reference.accuracy_score(labels, scores > 0.5),
        "f1": reference.f1_score(labels, scores > 0.5),
        "precision": reference.precision_score(labels, scores > 0.5),
        "recall": reference.recall_score(labels, scores > 0.5),
        "calibration_error": compute_calibration_error(scores, labels),
    }
    actual = MetricEvaluator(build_builtin_metrics(), scores, labels, {}).compute_values()
    assert actual == pytest.approx(expected, abs=1e-6)


def test_multiclass_metrics_match_scikit_learn_on_known_classes():
    rng = np.random.default_rng(0)
    targets = rng.integers(-1, 4, size=300)
    scores = softmax(rng.normal(np.eye(4)[targets]), axis=1)
    true, predicted = targets[targets >= 0], scores.argmax(axis=1)[targets >= 0]
    expected = {
        "accuracy": reference.accuracy_score(true, predicted),
        "f1": reference.f1_score(true, predicted, average="macro"),
        "precision": reference.precision_score(true, predicted, average="macro"),
        "recall": reference.recall_score(true, predicted, average="macro"),
        "calibration_error": compute_calibration_error(scores.max(axis=1)[targets >= 0], true == predicted),
    }
    actual = MetricEvaluator(build_builtin_metrics(4), scores, targets, {}).compute_values()
    assert actual == pytest.approx(expected, abs=1e-6)


def test_auroc_is_exact_where_sigmoid_saturates():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=500)
    logits = 100 + rng.normal(labels)
    evaluator = MetricEvaluator(
        CustomMetrics.from_configs(AUROC), to_strictly_monotonic(expit(logits), logits), labels, {}
    )
    assert evaluator.compute_values()["auroc"] == pytest.approx(reference.roc_auc_score(labels, logits), abs=1e-6)


def test_metric_of_one_class_is_null_with_reason():
    faces = pd.DataFrame({"unit": range(4)})
    evaluator = MetricEvaluator(CustomMetrics.from_configs(AUROC), np.full(4, 0.7), np.ones(4, int), {})
    summary = evaluator.summarise_subset(faces)
    assert summary["auroc"] is None
    assert "two classes" in summary["auroc_reason"]


def test_sample_metric_of_a_fake_type_includes_the_reals():
    scores = pd.DataFrame({"kind": ["real", "swap", "edit"], "label": [0, 1, 1], "logit": 0.0, "score": 0.5})
    scores = scores.assign(dataset="data", person=list("abc"), video="")
    metrics = CustomMetrics(sample_metrics={"brier": None})
    evaluator = MetricEvaluator(metrics, np.zeros(3), scores.label.to_numpy(), {"brier": np.array([0.2, 0.4, 0.8])})
    by_kind = summarise_scores(scores, None, summarise_custom=evaluator.summarise_subset)["by_kind"]
    assert {name: summary["brier"] for name, summary in by_kind.items()} == pytest.approx({"swap": 0.3, "edit": 0.5})


def test_class_named_in_override_gets_task_and_needs_no_trust(tmp_path):
    override = "+metrics.mcc._target_=torchmetrics.classification.MatthewsCorrCoef"
    configs = to_settings(compose_config(override)).metrics
    validate_trust(configs, [], tmp_path)
    labels, scores = np.array([0, 0, 1, 1, 1]), np.array([0.1, 0.6, 0.7, 0.4, 0.9])
    actual = MetricEvaluator(CustomMetrics.from_configs(configs), scores, labels, {}).compute_values()
    assert actual["mcc"] == pytest.approx(reference.matthews_corrcoef(labels, scores > 0.5))


def test_direction_comes_from_class_unless_configured():
    assert build_builtin_metrics().lower_is_better == ["calibration_error"]
    configs = {"auroc": AUROC["auroc"] | {"higher_is_better": False}}
    assert CustomMetrics.from_configs(configs).lower_is_better == ["auroc"]


@pytest.mark.parametrize(
    ("name", "target", "message"),
    [
        ("matrix", "torchmetrics.classification.ConfusionMatrix", r"shape \(2, 2\)"),
        ("mine", "math.sqrt", r"a callable of \(output, batch\)"),
        ("auc", "torchmetrics.classification.AUROC", "not built in"),
        ("score", "torchmetrics.classification.AUROC", "not built in"),
    ],
)
def test_invalid_metric_is_rejected(name, target, message):
    with pytest.raises(UserError, match=message):
        CustomMetrics.from_configs({name: {"_target_": target}})
