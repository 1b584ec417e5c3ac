import json

import wandb

from forgery.media.images import SYNTHETIC_XMP
from forgery.reports.dashboard import DEFERRED_MEDIA_FILE, select_summary
from tests.helpers import TINY_GENERATOR, read_metrics, run_training
from tests.wandb_files import parse_items, read_latest_records


def test_wandb_run_has_run_id_and_config(detector_run):
    run = next(record.run for record in read_latest_records(detector_run) if record.HasField("run"))
    assert run.run_id == json.loads((detector_run / "run.json").read_text())["id"]
    assert parse_items(run.config.update)["backbone"]["name"] == "custom"


def test_wandb_history_has_validation_curves(detector_run):
    history = [
        parse_items(record.history.item) for record in read_latest_records(detector_run) if record.HasField("history")
    ]
    assert [row["trainer/global_step"] for row in history if "val/auc" in row] == [30, 60]


def test_offline_wandb_run_refers_to_no_staged_files(detector_run):
    assert not any(record.HasField("artifact") for record in read_latest_records(detector_run))


def test_wandb_summary_has_test_metrics(detector_run):
    summary = parse_items(item for record in read_latest_records(detector_run) for item in record.summary.update)
    assert summary["test/auc"] == read_metrics(detector_run)["test"]["auc"]
    assert "test/maps/fake/iou" in summary and not any("by_kind" in key for key in summary)


def test_summary_omits_counts_breakdowns_and_minor_bounds():
    subset = {"n_real": 9, "auc": 0.8, "auc_interval": [0.7, 0.9], "ap": 0.6, "ap_interval": [0.5, 0.7]}
    summary = select_summary(subset | {"by_dataset": {"a": subset}, "by_kind": {"swap": subset}})
    expected_keys = {f"test/{prefix}auc{bound}" for prefix in ("", "by_dataset/a/") for bound in ("", "_low", "_high")}
    assert summary.keys() == expected_keys | {"test/ap"} and summary["test/by_dataset/a/auc_low"] == 0.7


def test_wandb_run_has_tags(detector_run):
    run = next(record.run for record in read_latest_records(detector_run) if record.HasField("run"))
    assert {"task:detector", "backbone:custom", "data:sample"} <= set(run.tags)


def test_generator_logs_losses_and_defers_images_option(tmp_path):
    run_training(tmp_path, *TINY_GENERATOR, "task=abm", "logger=wandb", "logger.images=false")
    assert any("train/colour" in parse_items(record.history.item) for record in read_latest_records(tmp_path))
    assert json.loads((tmp_path / DEFERRED_MEDIA_FILE).read_text())["images"] is False
    assert not list(tmp_path.glob("wandb/**/*.jpg"))


def test_generator_logs_synthetic_samples_at_each_validation(tmp_path):
    run_training(tmp_path, *TINY_GENERATOR, "task=abm", "logger=wandb")
    paths = list(tmp_path.glob("wandb/offline-run-*/files/media/images/val/*.jpg"))
    assert len({path.name.split("_")[1] for path in paths}) == 2
    assert all(SYNTHETIC_XMP.encode() in path.read_bytes() for path in paths)


def test_resumed_run_resumes_same_wandb_run(tmp_path, monkeypatch):
    init_calls, init_wandb = [], wandb.init
    monkeypatch.setattr(wandb, "init", lambda **kwargs: init_calls.append(kwargs) or init_wandb(**kwargs))
    run_training(tmp_path, *TINY_GENERATOR, "task=abm", "logger=wandb")
    (tmp_path / "metrics.json").unlink()
    run_training(tmp_path, f"resume={tmp_path}")
    assert init_calls[0]["id"] == init_calls[1]["id"]
    assert (init_calls[1]["mode"], init_calls[1]["resume"]) == ("offline", "allow")
