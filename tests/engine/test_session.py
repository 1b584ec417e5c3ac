"""Tests of `train.epochs` and `trainer.limit_val_batches`."""

import math

import pandas as pd
import pytest
import yaml

from forgery.config.compose import to_settings
from forgery.config.relevant import get_relevant_settings
from forgery.config.settings import parse_settings
from forgery.errors import UserError
from forgery.training.module import TrainingModule
from tests.helpers import TINY_DETECTOR, TINY_GENERATOR, compose_config, run_training
from tests.training.interruption import interrupt_after_first_checkpoint

DETECTOR, GENERATOR = (
    [override for override in overrides if not override.startswith("train.steps")]
    for overrides in (TINY_DETECTOR, [*TINY_GENERATOR, "task=blender"])
)


def count_faces(run, split):
    return int((pd.read_parquet(run / "split.parquet").split == split).sum())


def test_epochs_become_steps_and_resume_keeps_them(tmp_path):
    overrides = [*DETECTOR, "train.epochs=3", "+trainer.accumulate_grad_batches=2"]
    with interrupt_after_first_checkpoint():
        run_training(tmp_path, *overrides)
    steps = math.ceil(3 * count_faces(tmp_path, "train") / 32)
    config_path = tmp_path / "config.yaml"  # a smaller batch stands in for fewer devices
    original_config = config_path.read_text()
    config_path.write_text(original_config.replace("  fake: 10", "  fake: 2"))
    metrics = run_training(tmp_path, f"resume={tmp_path}")
    assert metrics["history"][-1]["step"] == steps
    assert f"3 epochs ({steps} steps)" in metrics["about"]["budget"]
    stored = parse_settings(yaml.safe_load(original_config))
    assert stored.train.steps == steps
    # A sweep must recognise the finished job.
    assert get_relevant_settings(stored) == get_relevant_settings(to_settings(compose_config(*overrides)))


def test_generator_epoch_is_one_pass_over_train_split(tmp_path):
    metrics = run_training(tmp_path, *GENERATOR, "train.epochs=1", "generator.batch=16", "train.val_every=100")
    steps = math.ceil(count_faces(tmp_path, "train") / 16)
    assert metrics["history"][-1]["step"] == steps
    assert f"1 epoch ({steps} steps)" in metrics["about"]["budget"]


@pytest.mark.parametrize(
    ("override", "message"), [("train.steps=5", "replaces train.steps"), ("+scheduler.n=${train.steps}", "interpolate")]
)
def test_epochs_reject_other_uses_of_steps(tmp_path, override, message):
    with pytest.raises(UserError, match=message):
        run_training(tmp_path, *DETECTOR, "train.epochs=1", override)


@pytest.fixture
def evaluation_results(monkeypatch):
    all_results, gather_results = [], TrainingModule._gather_results

    def record_results(module):
        all_results.append(gather_results(module))
        return all_results[-1]

    monkeypatch.setattr(TrainingModule, "_gather_results", record_results)
    return all_results


def test_limited_validation_has_both_classes_and_test_is_whole(tmp_path, evaluation_results):
    run_training(tmp_path, *TINY_DETECTOR, "+trainer.limit_val_batches=0.75")
    first, second, test = evaluation_results
    assert len(first["label"]) == 0.75 * count_faces(tmp_path, "val")
    assert 0 < first["label"].mean() < 1 and (first["label"] == second["label"]).all()
    assert len(test["label"]) == count_faces(tmp_path, "test")


@pytest.mark.parametrize(("limit", "expected"), [("1", 16), ("1.0", 100), ("7", 100), ("0.001", 1)])
def test_integer_limit_counts_batches_and_float_is_fraction(limit, expected):
    assert to_settings(compose_config(f"+trainer.limit_val_batches={limit}")).limit_val_face_count(100) == expected


def test_generator_validates_on_fraction_of_val_split(tmp_path, evaluation_results):
    run_training(tmp_path, *GENERATOR, "train.steps=1", "+trainer.limit_val_batches=0.5")
    assert len(evaluation_results[0]["row"]) == math.ceil(count_faces(tmp_path, "val") / 2)
