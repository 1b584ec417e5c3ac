import logging

import pytest
import torch

import forgery
from forgery.config.compose import to_settings
from forgery.config.debug import apply_debug_settings
from forgery.detection.module import DetectorModule
from forgery.engine import session
from forgery.errors import UserError
from forgery.storage.files import get_cache_directory
from tests.helpers import TINY_DETECTOR, TINY_GENERATOR, compose_config, run_hydra_cli, run_training


@pytest.fixture
def reported_metrics(monkeypatch):
    """Return a list that receives the metrics of each report, which a debug run deletes."""
    metrics = []
    monkeypatch.setattr(session, "write_run_report", lambda content, directory: metrics.append(content))
    return metrics


def test_debug_overrides_experiment_and_logger():
    config = compose_config("debug=fast_dev_run", "+experiment=demo", "train.epochs=30", "logger=wandb_online")
    settings = apply_debug_settings(to_settings(config))
    assert (settings.train.steps, settings.train.epochs, settings.logger_configs) == (2, None, [])


@pytest.mark.parametrize("overrides", [TINY_DETECTOR, [*TINY_GENERATOR, "task=vfrn"]], ids=["detector", "vfrn"])
def test_fast_dev_run_tests_few_faces_and_leaves_files_unchanged(tmp_path, reported_metrics, overrides):
    (tmp_path / "metrics.json").write_text('{"test": "of a finished run"}')
    run = forgery.train([*overrides, "debug=fast_dev_run", "debug.eval_batches=1", "split.test=0.5"], tmp_path)
    (metrics,) = reported_metrics
    assert metrics["history"][-1]["step"] == 2
    assert sum(metrics["test"].get(name, 0) for name in ("n_real", "n_fake", "n_faces")) == 16
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "metrics.json": '{"test": "of a finished run"}'
    }
    assert run.objective is None and not any((get_cache_directory() / "debug").iterdir())


def test_overfit_repeats_three_batches(tmp_path, monkeypatch):
    images, compute_batch_losses = [], DetectorModule.compute_batch_losses

    def record_images(module, batch):
        images.append(batch.image)
        return compute_batch_losses(module, batch)

    monkeypatch.setattr(DetectorModule, "compute_batch_losses", record_images)
    run_training(tmp_path, *TINY_DETECTOR, "augment=light", "debug=overfit", "debug.steps=6")
    assert torch.equal(torch.stack(images[3:]), torch.stack(images[:3]))
    assert not torch.equal(images[0], images[1])


def test_profiler_logs_its_report_and_no_test_metric(tmp_path, caplog, capsys, monkeypatch):
    monkeypatch.setattr(logging.getLogger("pytorch_lightning"), "handlers", [caplog.handler])
    run_training(tmp_path, *TINY_DETECTOR, "debug=profiler", "debug.steps=2")
    assert "FIT Profiler Report" in caplog.text
    output = capsys.readouterr().out
    assert "debug=profiler ran to its end" in output and "Report:" not in output


def test_debug_cannot_resume_run(detector_run, tmp_path):
    with pytest.raises(UserError, match="debug cannot change in a resumed run"):
        run_training(tmp_path, f"resume={detector_run}", "debug=fast_dev_run")


def test_debug_sweep_is_rejected_before_it_writes(tmp_path):
    result = run_hydra_cli("--config-name", "placement", "debug=fast_dev_run", f"hydra.sweep.dir={tmp_path}")
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "debug= runs one job" in result.stderr
