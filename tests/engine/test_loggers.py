import json

import pandas as pd
import pytest
import yaml

from forgery.config.compose import to_settings
from forgery.config.settings import parse_settings
from forgery.engine.loggers import get_used_config
from forgery.errors import UserError
from tests.helpers import TINY_DETECTOR, compose_config, run_training
from tests.training.interruption import interrupt_after_first_checkpoint
from tests.wandb_files import parse_items, read_latest_records


def test_resumed_run_logs_to_every_listed_logger(tmp_path):
    with interrupt_after_first_checkpoint():
        run_training(tmp_path, *TINY_DETECTOR, "logger=[wandb,csv,tensorboard]")
    auc = run_training(tmp_path, f"resume={tmp_path}")["test"]["auc"]
    summary = parse_items(item for record in read_latest_records(tmp_path) for item in record.summary.update)
    csv_table = pd.read_csv(max(tmp_path.glob("csv/*/metrics.csv")))
    assert summary["test/auc"] == auc == pytest.approx(csv_table["test/auc"].dropna().item())
    assert any(b"test/auc" in path.read_bytes() for path in tmp_path.glob("tensorboard/version_0/events*"))


@pytest.mark.parametrize(
    ("choice", "expected_names"),
    [("[csv,tensorboard]", ["csv", "tensorboard"]), ("[csv,wandb_online]", ["wandb", "csv"]), ("none", [])],
)
def test_logger_choice_selects_loggers(choice, expected_names):
    settings = to_settings(compose_config(f"logger={choice}"))
    assert [config["name"] for config in settings.logger_configs] == expected_names


def test_stored_top_level_csv_logger_is_used():
    logger_config = yaml.safe_load("{name: csv, _target_: pytorch_lightning.loggers.CSVLogger}")
    stored_config = to_settings(compose_config()).model_dump() | {"logger": logger_config}
    assert parse_settings(stored_config).logger_configs == [logger_config]


def test_option_outside_nested_logger_is_rejected():
    with pytest.raises(UserError, match=r"logger\.csv\.KEY"):
        to_settings(compose_config("logger=csv", "+logger.prefix=a"))


@pytest.mark.parametrize(
    ("overrides", "used_keys", "unused_keys"),
    [
        ([], {"backbone", "placement", "train"}, {"generator", "trials", "pseudo_fakes"}),
        (["task=vfrn"], {"generator", "train"}, {"backbone", "detector", "trials"}),
        (["task=swap", "task.generators=runs"], {"trials"}, {"backbone", "generator", "train"}),
    ],
)
def test_logged_config_has_only_used_sections(overrides, used_keys, unused_keys):
    keys = get_used_config(to_settings(compose_config(*overrides))).keys()
    assert used_keys <= keys and not unused_keys & keys


def test_wandb_config_has_git_commit_of_run(detector_run):
    run = next(record.run for record in read_latest_records(detector_run) if record.HasField("run"))
    expected = json.loads((detector_run / "run.json").read_text())["git_commit"]
    assert parse_items(run.config.update)["git_commit"] == expected
