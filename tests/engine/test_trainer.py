"""Tests of Lightning's Trainer arguments, callbacks and loggers."""

import logging
import math

import pandas as pd
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from forgery.config.compose import to_settings
from forgery.errors import UserError
from tests.helpers import TINY_DETECTOR, TINY_GENERATOR, compose_config, load_weights, run_training
from tests.training.interruption import interrupt_after_first_checkpoint

TASK_OVERRIDES = {"detector": TINY_DETECTOR, "vfrn": [*TINY_GENERATOR, "task=vfrn", "task.coarse_share=0.5"]}


def get_metric_history(metrics, name):
    return [entry[name] for entry in metrics["history"] if name in entry]


@pytest.mark.parametrize("task", TASK_OVERRIDES)
@pytest.mark.parametrize(
    "options",
    [
        "+trainer.accumulate_grad_batches=2 +trainer.gradient_clip_val=0.1 optimizer=adamw callbacks=weight_averaging",
        "optimizer=sgd scheduler=plateau scheduler.patience=0 +scheduler.threshold=0.9",
    ],
    ids=["accumulated", "plateau"],
)
def test_resumed_run_matches_uninterrupted_run(tmp_path, task, options):
    overrides = [*TASK_OVERRIDES[task], "train.steps=6", *options.split()]
    expected = run_training(tmp_path / "uninterrupted", *overrides)
    with interrupt_after_first_checkpoint():
        run_training(tmp_path / "interrupted", *overrides)
    resumed = run_training(tmp_path / "interrupted", f"resume={tmp_path}/interrupted")
    torch.testing.assert_close(
        load_weights(tmp_path / "interrupted"), load_weights(tmp_path / "uninterrupted"), rtol=0, atol=0
    )
    assert resumed["history"] == expected["history"] and resumed["history"][-1]["step"] == 6
    assert get_metric_history(resumed, "lr")[-1] < get_metric_history(resumed, "lr")[0]


@pytest.fixture(scope="module")
def output_weights(tmp_path_factory):
    """Return ABM's zero-initialised output weight after one SGD step, by variant."""
    directory = tmp_path_factory.mktemp("one_step")
    one_step = [*TINY_GENERATOR, "task=abm", "optimizer=sgd", "scheduler=constant", "train.steps=1", "train.lr=0.1"]
    variants = {
        "large_batch": "generator.batch=4",
        "accumulated": "+trainer.accumulate_grad_batches=2",
        "clipped": "+trainer.gradient_clip_val=1e-3",
    }
    for name, override in variants.items():
        run_training(directory / name, *one_step, override)
    return {name: load_weights(directory / name)["network.output.weight"] for name in variants}


def test_generator_gradient_accumulation_matches_larger_batch(output_weights):
    torch.testing.assert_close(output_weights["accumulated"], output_weights["large_batch"], rtol=1e-3, atol=1e-7)


def test_generator_gradient_clipping_bounds_update_norm(output_weights):
    assert 0 < output_weights["clipped"].norm() <= 0.1 * 1e-3 * 1.001 < output_weights["large_batch"].norm()


def test_early_stop_persists_after_resume(tmp_path):
    callback_overrides = ["callbacks=early_stopping", "callbacks.patience=1", "+callbacks.min_delta=1"]
    assert run_training(tmp_path, *TINY_DETECTOR, "train.steps=20", *callback_overrides)["history"][-1]["step"] == 4
    (tmp_path / "metrics.json").unlink()
    assert run_training(tmp_path, f"resume={tmp_path}")["history"][-1]["step"] == 4


def test_checkpoints_store_averaged_weights(tmp_path):
    callback_overrides = ["+callbacks@callbacks.mean=weight_averaging", "+callbacks@callbacks.stop=early_stopping"]
    run_training(tmp_path, *TINY_DETECTOR, "train.val_every=4", *callback_overrides)
    current_weights = torch.load(tmp_path / "checkpoints/last.ckpt", weights_only=True)["current_model_state"]
    name = "network.backbone.fc.weight"
    assert torch.equal(load_weights(tmp_path, "best")[name], load_weights(tmp_path)[name])
    assert not torch.equal(load_weights(tmp_path, "best")[name], current_weights[name])


def test_stochastic_weight_average_is_validated_after_training(tmp_path):
    swa = ["+callbacks._target_=pytorch_lightning.callbacks.StochasticWeightAveraging", "+callbacks.swa_lrs=1e-3"]
    assert len(get_metric_history(run_training(tmp_path, *TINY_DETECTOR, "train.steps=6", *swa), "val/auc")) > 3


@pytest.mark.parametrize("task", TASK_OVERRIDES)
def test_16_mixed_with_clipping_keeps_loss_finite(tmp_path, task):
    metrics = run_training(
        tmp_path, *TASK_OVERRIDES[task], "strategy.precision=16-mixed", "+trainer.gradient_clip_val=1"
    )
    assert all(map(math.isfinite, get_metric_history(metrics, "val/loss")))


def test_csv_logger_records_learning_rate_and_metrics(tmp_path):
    metrics = run_training(tmp_path, *TINY_DETECTOR, "logger=csv")
    table = pd.read_csv(tmp_path / "csv/version_0/metrics.csv").groupby("step").last()
    expected_losses = dict(zip([2, 4], get_metric_history(metrics, "val/loss"), strict=True))
    assert table["val/loss"].to_dict() == pytest.approx(expected_losses)
    assert table.lr.tolist() == pytest.approx([1e-3 * (1 + math.cos(math.pi * step / 4)) / 2 for step in (1, 3)])
    assert table["test/auc"][4] == pytest.approx(metrics["test"]["auc"])


def test_tensorboard_logger_records_scalars_at_validation_steps(tmp_path):
    run_training(tmp_path, *TASK_OVERRIDES["vfrn"], "logger=tensorboard")
    events = EventAccumulator(str(tmp_path / "tensorboard/version_0")).Reload()
    assert [[event.step for event in events.Scalars(name)] for name in ("lr", "val/loss")] == [[2, 4]] * 2


def test_profiler_logs_its_report(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("pytorch_lightning"), "handlers", [caplog.handler])
    run_training(tmp_path, *TINY_DETECTOR, "+trainer.profiler=simple")
    assert "FIT Profiler Report" in caplog.text


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("+trainer.gradient_clip=1", "gradient_clip_val"),
        ("+trainer.max_epochs=1", "train.steps"),
        ("+optimizer.beta=1", "betas"),
        ("+attention.hidden=1", "channels, grid"),
        ("+map_loss.peek=1", "peak"),
        ("map_loss=focal", r"balanced\s+paper"),
        ("+pseudo_fakes.part=1 self_blend.share=0.5", "parts"),
        ("+augment={_target_:albumentations.ImageCompression,quality_lower:40}", "quality_range"),
    ],
)
def test_unknown_argument_is_rejected_before_data_preparation(tmp_path, monkeypatch, override, message):
    monkeypatch.setenv("FORGERY_CACHE", str(tmp_path / "cache"))
    with pytest.raises(UserError, match=message):
        run_training(tmp_path / "run", *TINY_DETECTOR, *override.split())
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("budget", ["glance", "quick", "fast", "long", "paper"])
def test_budget_does_not_override_method_settings(budget):
    weak_settings = to_settings(compose_config("+experiment=ablation_block4", "supervision=weak", f"budget={budget}"))
    assert weak_settings.map_loss["_target_"].endswith("PaperLoss")
    assert to_settings(compose_config("task=vfrn", f"budget={budget}")).generator.warp
    assert not compose_config(f"budget={budget}", name="guidance").generator.warp
