"""`task=attribution` from training to prediction, on textures whose fake type is their tint."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import forgery
from forgery.config.compose import to_settings
from forgery.detection.attribution import Attribution
from forgery.detection.calibration import Calibration
from forgery.detection.checkpoint import load_detector_checkpoint
from forgery.engine.detector import build_initial_network
from forgery.inference.decisions import DecisionRule
from forgery.inference.prediction import FaceObservation, Prediction
from tests.helpers import SMALL_JOB, TINY_DETECTOR, compose_config, read_predictions, run_cli
from tests.synthetic_media import create_texture, save_image

TINTS = {"real": (0, 0, 0), "red": (90, 0, 0), "blue": (0, 0, 90), "violet": (45, 0, 45)}
SPLIT_SIZES = {"train": 12, "val": 8, "test": 6}
METRICS = ["+metrics@metrics.f1=f1", "+metrics@metrics.ece=calibration_error"]


@pytest.fixture(scope="module")
def data_overrides(tmp_path_factory):
    root, rows = tmp_path_factory.mktemp("tints"), []
    for split, count in SPLIT_SIZES.items():
        for kind, tint in TINTS.items():
            for index in range(count):
                path = f"{split}_{kind}_{index}.png"
                grain = np.random.default_rng(len(rows)).integers(50, size=(64, 64, 1))  # avoids the flag too_blurred
                save_image(root / path, (create_texture(len(rows)) // 3 + grain + tint).astype(np.uint8))
                label = "real" if kind == "real" else "fake"
                rows.append({"path": path, "label": label, "kind": kind, "split": split, "Light": f"v1.{index % 2}"})
    pd.DataFrame(rows).to_csv(root / "tints.csv", index=False)
    return [*TINY_DETECTOR[1:], "crop.size=32", "data=csv", f"data.root={root}/tints.csv", "landmarks=none"]


@pytest.fixture(scope="module")
def run(data_overrides, tmp_path_factory):
    overrides = ["task=attribution", "attribution.unknown=[violet]", "attribution.reject_rate=0.2", "logger=csv"]
    overrides += ["train.steps=70", "train.val_every=35", "train.lr=0.003", "detector.real=3", "detector.fake=5"]
    overrides += ["attention=none", "detector.breakdown=[Light]", *METRICS]
    return forgery.train([*data_overrides, *overrides], tmp_path_factory.mktemp("attribution"))


@pytest.fixture(scope="module")
def scores(run):
    return pd.read_csv(run.path / "scores.csv")


@pytest.fixture(scope="module")
def image_paths(data_overrides, scores):
    root = next(override for override in data_overrides if override.startswith("data.root=")).partition("=")[2]
    return [root.replace("tints.csv", name) for name in scores["name"]]


def test_known_types_are_learnt(run):
    assert run.metrics["test"]["attribution"]["confusion"]["predicted"] == ["real", "blue", "red"]
    assert run.metrics["test"]["attribution"]["accuracy"] > 0.9


def test_unknown_type_is_only_in_test_split(run):
    counts = pd.DataFrame(run.metrics["audit"]["counts"]).query("kind == 'violet' and faces > 0")
    assert counts.split.tolist() == ["test"]
    assert run.metrics["test"]["attribution"]["n_unknown"] == SPLIT_SIZES["test"]


def test_open_set_auroc_follows_from_scores_file(run, scores):
    expected = roc_auc_score(scores.kind == "violet", -scores.confidence)
    assert run.metrics["test"]["attribution"]["open_set_auroc"] == pytest.approx(expected)


def test_checkpoint_is_selected_by_validation_macro_f1(run):
    history = [entry["val/macro_f1"] for entry in run.metrics["history"] if "val/macro_f1" in entry]
    assert run.metrics["val"]["macro_f1"] == max(history)


def test_report_shows_attribution_custom_metrics_and_breakdown(run):
    page = (run.path / "report.html").read_text()
    assert all(text in page for text in ["Open-set AUROC", "<th>ece</th>", "By the column light", "FLOPs"])
    confusion = pd.read_csv(run.path / "report_plots/attribution_1.csv", index_col=0)
    assert confusion.sum(axis=1).to_dict() == dict.fromkeys(TINTS, SPLIT_SIZES["test"])


def test_custom_metric_reaches_metrics_file_and_logger(run, scores):
    known = scores[scores.kind != "violet"]
    assert run.metrics["test"]["f1"] == pytest.approx(f1_score(known.kind, known.top_kind, average="macro"))
    logged = pd.read_csv(next(run.path.glob("csv/**/metrics.csv")))
    assert logged["test/ece"].dropna().tolist() == pytest.approx([run.metrics["test"]["ece"]])
    assert logged["val/ece"].count() == 2


def test_breakdown_divides_faces_by_csv_column(run):
    by_value = run.metrics["test"]["by_column"]["light"]
    assert {value: (subset["n_real"], subset["n_fake"]) for value, subset in by_value.items()} == {
        "v1.0": (3, 9),
        "v1.1": (3, 9),
    }


def test_checkpoint_is_tested_as_attribution_without_task_override(run, tmp_path):
    retest = forgery.train(["stage=test", f"checkpoint={run.path}", "logger=none", "strategy=cpu"], tmp_path)
    assert retest.metrics["test"]["attribution"]["confusion"] == run.metrics["test"]["attribution"]["confusion"]


def get_expected_kinds(scores, records):
    """Return the `predicted_kind` of each unflagged face. The run has too few identities for verdicts."""
    assert any(not record["flags"] for record in records)
    pairs = zip(scores.predicted_kind, records, strict=True)
    return [None if record["flags"] or kind == "real" else kind for kind, record in pairs]


def test_predict_names_the_types_in_scores_file(run, scores, image_paths, tmp_path):
    assert not run_cli("predict", run.path, *image_paths, "--out", tmp_path)
    records = {record["path"]: record for record in read_predictions(tmp_path)}
    records = [records[path] for path in image_paths]
    assert [record["kind"] for record in records] == get_expected_kinds(scores, records)
    assert {"red", "blue"} <= {record["kind"] for record in records}


def test_onnx_export_names_the_same_types(run, image_paths, tmp_path):
    assert not run_cli("export", run.path, "--out", tmp_path / "model.onnx")
    expected, actual = (forgery.load_detector(path)(image_paths) for path in (run.path, tmp_path / "model.onnx"))
    assert [result.kind for result in actual] == [result.kind for result in expected]
    assert {"red", "blue", "unknown"} <= {result.kind for result in actual}


@pytest.mark.parametrize(
    ("class_logits", "logit", "flags", "expected"),
    [
        ([0, 5, 0], 5, [], "a"),
        ([0, 5, 5], 5, [], "unknown"),
        ([5, 0, 0], 5, [], "unknown"),  # such as an output that `forgery adapt` added
        ([0, 5, 5], -5, [], None),
        ([0, 5, 0], 5, ["too_small"], None),
    ],
)
def test_decision_names_type_or_unknown(class_logits, logit, flags, expected):
    rule = DecisionRule(Calibration(1, 0, 0.05, 0.8, None, 0.1, 0.2), attribution=Attribution(["a", "b"], 1))
    box = np.zeros(4)
    face = FaceObservation(box, box, 0, {}, flags, box, logit=logit, class_logits=np.array(class_logits))
    assert json.loads(json.dumps(rule.build_record(Prediction([face]))))["kind"] == expected


@pytest.mark.parametrize("method", ["core", "f3net", "gend", "spsl"])
def test_method_has_one_logit_per_class(method):
    overrides = [f"+method={method}", *SMALL_JOB, "task=attribution", "backbone.model=test_resnet"]
    overrides += ["backbone.weights=random"]
    settings = to_settings(compose_config(*overrides))
    forgery.check_model(lambda: build_initial_network(settings, 5)[0], 48, class_count=5)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["attribution.unknown=[green]"], "no fakes of type green. Choices: blue, red, violet"),
        (["attribution.unknown=[red,blue,violet]"], "needs a fake type in the train split"),
        (["+data.ignore=[kind]"], "needs the type of each training fake"),
        (["detector.breakdown=[age]"], "no dataset has the column age"),
    ],
)
def test_invalid_job_is_rejected(data_overrides, overrides, message, tmp_path):
    with pytest.raises(forgery.UserError, match=message):
        forgery.train([*data_overrides, "task=attribution", *overrides], tmp_path)


def test_fine_tuning_requires_the_same_classes(run, data_overrides, tmp_path):
    assert load_detector_checkpoint(run.path)[0].fake_types == ["blue", "red"]
    with pytest.raises(forgery.UserError, match="They must match"):
        forgery.train([*data_overrides, "task=attribution", f"init_from={run.path}"], tmp_path)


def test_safetensors_export_keeps_attribution(run, tmp_path):
    assert run_cli("export", run.path, "--out", tmp_path / "a.safetensors") == 0
    exported, original = (load_detector_checkpoint(path)[0] for path in (tmp_path / "a.safetensors", run.path))
    assert exported.attribution == original.attribution and exported.attribution.min_confidence


def test_model_card_reports_attribution(run, capsys):
    assert run_cli("publish", run.path, "lab/model", "--dry-run") == 0
    assert "macro-F1" in capsys.readouterr().out
