"""Tests of the train and test jobs of a detector."""

import pytest
import torch

from forgery.data.readers import sample
from forgery.detection.checkpoint import load_detector_checkpoint
from forgery.detection.module import DetectorModule
from forgery.errors import UserError
from tests.data.dataset_trees import create_identity_images
from tests.detection.by_colour import create_redness_weights
from tests.helpers import SMALL_JOB, TINY_DETECTOR, read_metrics, run_training, save_textures


def test_detector_learns_sample_dataset(detector_run):
    assert read_metrics(detector_run)["test"]["auc"] > 0.75


def test_checkpoint_stores_structured_provenance(detector_run):
    metadata = load_detector_checkpoint(detector_run)[0]
    assert metadata.training_datasets == ["sample"]
    assert metadata.has_random_initial_weights and not metadata.has_unknown_training_data


def test_best_checkpoint_is_selected_by_validation_score(tmp_path, monkeypatch):
    compute_metrics, scores = DetectorModule.compute_validation_metrics, iter([0.6, 0.9, 0.7])
    monkeypatch.setattr(
        DetectorModule,
        "compute_validation_metrics",
        lambda self, results: (next(scores), compute_metrics(self, results)[1]),
    )
    train_metrics = run_training(tmp_path / "run", *TINY_DETECTOR, "train.steps=6")
    steps = [
        torch.load(tmp_path / f"run/checkpoints/{name}.ckpt", weights_only=True)["forgery"]["step"]
        for name in ("best", "last")
    ]
    assert steps == [4, 6]
    test_metrics = run_training(tmp_path / "test", *TINY_DETECTOR, "stage=test", f"checkpoint={tmp_path}/run")
    assert test_metrics["test"] == train_metrics["test"]


@pytest.mark.parametrize(
    "overrides",
    [
        "attention=none",
        "attention=pca supervision=weak strategy.precision=bf16-mixed",
        "attention=mam detector.score=map",
        "supervision=none",
    ],
)
def test_map_loss_and_metrics_follow_head_and_supervision(tmp_path, overrides):
    metrics = run_training(tmp_path, *TINY_DETECTOR, *overrides.split())
    assert ("train/map" in metrics["history"][0]) == ("none" not in overrides)
    assert (metrics["test"]["maps"] is None) == (overrides == "attention=none")


def test_full_self_blend_fraction_excludes_fakes_from_training(tmp_path):
    metrics = run_training(tmp_path, *TINY_DETECTOR, "self_blend.share=1")
    assert "swap" not in metrics["about"]["trained on"] and "self-blends" in metrics["about"]["trained on"]
    assert set(metrics["test"]["by_kind"]) == set(sample.FAKE_TYPES)


def test_fakes_from_filters_training_but_not_test(tmp_path):
    metrics = run_training(tmp_path, *TINY_DETECTOR, "detector.fakes_from=[identity_swap]")
    assert [fake_type for fake_type in sample.FAKE_TYPES if fake_type in metrics["about"]["trained on"]] == [
        "identity_swap"
    ]
    assert set(metrics["test"]["by_kind"]) == set(sample.FAKE_TYPES)


def test_unknown_fakes_from_error_lists_choices(tmp_path):
    with pytest.raises(UserError, match=r"forged.*Choices: attribute_edit, data"):
        run_training(tmp_path, *TINY_DETECTOR, "detector.fakes_from=[forged]")


def test_training_without_fakes_suggests_self_blends(tmp_path):
    overrides = save_textures(tmp_path / "data", 6, ["real"])
    with pytest.raises(UserError, match=r"no fake.*self_blend\.share=1"):
        run_training(tmp_path / "run", *overrides)


def test_non_finite_loss_stops_training(tmp_path):
    with pytest.raises(UserError, match="finite"):
        run_training(tmp_path, *TINY_DETECTOR, "train.lr=1e30")
    assert not (tmp_path / "metrics.json").exists()


def test_external_model_is_tested_with_unchanged_weights(external_run):
    weights = load_detector_checkpoint(external_run.path, ["tests"])[1]
    assert torch.equal(weights["layer.weight"], create_redness_weights()["weight"])
    assert weights["norm.num_batches_tracked"] == 0
    assert external_run.scores.logit.to_numpy() == pytest.approx(external_run.features @ [0.2, 0, -0.2] - 3, abs=0.06)


def test_external_model_report_warns_of_unknown_training_data(external_run):
    assert "training data is unknown" in (external_run.path / "report.html").read_text()


def test_builtin_model_needs_checkpoint_for_test_stage(tmp_path):
    with pytest.raises(UserError, match="checkpoint=RUN"):
        run_training(tmp_path, *SMALL_JOB, "stage=test")


def test_too_few_validation_identities_are_reported_before_training(tmp_path, square_faces, capsys):
    root = create_identity_images(tmp_path / "data", range(20), 5)
    run_training(tmp_path / "run", *TINY_DETECTOR[1:], "data=folder", f"data.root={root}")
    output = capsys.readouterr().out
    assert output.index("19 real identities") < output.index("step 2/4")
