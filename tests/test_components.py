"""Trust checks on the components that stored configs and checkpoints name."""

import shutil

import pytest
import torch
import yaml

import forgery
from forgery.config.compose import to_settings
from forgery.detection.checkpoint import load_network
from forgery.errors import UserError
from forgery.runs.directory import RunDirectory
from tests.helpers import TINY_DETECTOR, compose_config, run_training


def test_stored_config_cannot_grant_itself_trust(tmp_path):
    config = compose_config(*TINY_DETECTOR)
    config.data = {"_target_": "os.makedirs", "name": str(tmp_path / "made")}
    config.trust = ["os"]
    RunDirectory(tmp_path).initialise_run(to_settings(config).model_dump())
    with pytest.raises(UserError, match="needs code from outside forgery: os"):
        run_training(tmp_path, f"resume={tmp_path}")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "change",
    [
        {"callbacks": {"keep": {"_target_": "pytorch_lightning.callbacks.ModelCheckpoint", "dirpath": "../other"}}},
        {"logger": {"mode": "online"}},
        {"logger": {"log_model": True}},
        {"logger": {"_target_": "pytorch_lightning.loggers.CSVLogger", "name": "../other"}},
        {"trainer": {"default_root_dir": "../other"}},
    ],
)
def test_unsafe_lightning_settings_require_trust(tmp_path, detector_run, change):
    run = shutil.copytree(detector_run, tmp_path / "run", ignore=shutil.ignore_patterns("wandb", "metrics.json"))
    config = yaml.safe_load((run / "config.yaml").read_text())
    (run / "config.yaml").write_text(yaml.safe_dump(config | {key: config[key] | change[key] for key in change}))
    with pytest.raises(forgery.UserError, match="can upload or write outside"):
        run_training(run, f"resume={run}")


@pytest.mark.parametrize(
    "target", ["os.mkdir", "forgery.data.readers.sample.FileLock", "albumentations.load", "torch.optim.os.mkdir"]
)
def test_untrusted_checkpoint_target_is_rejected(tmp_path, detector_run, target):
    checkpoint = torch.load(detector_run / "checkpoints/best.ckpt", weights_only=True)
    checkpoint["forgery"]["model"]["backbone"] = {"_target_": target, "path": str(tmp_path / "made")}
    torch.save(checkpoint, tmp_path / "a.ckpt")
    with pytest.raises(UserError, match=r"outside forgery|not a built-in component|no module"):
        load_network(tmp_path / "a.ckpt")
    assert not (tmp_path / "made").exists()
