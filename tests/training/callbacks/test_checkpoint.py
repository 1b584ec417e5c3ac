import signal
import subprocess
import sys

import pytest
import torch

from forgery.training.callbacks.checkpoint import BestAndLastCheckpoint
from tests.helpers import TINY_DETECTOR, TINY_GENERATOR, load_weights, run_training

# Takes a step as its first argument, and kills itself while writing last.ckpt at that step.
KILLED_RUN_SCRIPT = """
import os, signal, sys, torch
from forgery.run import main
step, save = int(sys.argv.pop(1)), torch.save
def save_or_kill(checkpoint, file):
    if checkpoint["forgery"]["step"] == step and "optimizer_states" in checkpoint:
        file.write(b"half"), file.flush(), os.kill(os.getpid(), signal.SIGKILL)
    save(checkpoint, file)
torch.save = save_or_kill
main()
"""


@pytest.mark.parametrize(
    "overrides",
    [
        [*TINY_DETECTOR, "attention=pca", "self_blend.share=0.5", "augment=strong"],
        [*TINY_GENERATOR, "task=vfrn", "task.coarse_share=0.5"],
    ],
    ids=["detector", "vfrn"],
)
def test_run_killed_during_save_resumes_to_same_weights(tmp_path, overrides):
    overrides = [*overrides, "train.steps=7", "train.workers=2"]
    expected = run_training(tmp_path / "uninterrupted", *overrides)
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_RUN_SCRIPT, "4", *overrides, f"hydra.run.dir={tmp_path}/killed"]
    )
    assert killed.returncode == -signal.SIGKILL
    assert torch.load(tmp_path / "killed/checkpoints/last.ckpt", weights_only=True)["forgery"]["step"] == 2
    resumed = run_training(tmp_path / "killed", f"resume={tmp_path}/killed")
    for name in ("best", "last"):
        torch.testing.assert_close(
            load_weights(tmp_path / "killed", name), load_weights(tmp_path / "uninterrupted", name), rtol=0, atol=0
        )
    assert (resumed["test"], resumed["history"]) == (expected["test"], expected["history"])
    assert sorted(path.name for path in (tmp_path / "killed/checkpoints").iterdir()) == ["best.ckpt", "last.ckpt"]


def test_state_key_matches_stored_checkpoints(tmp_path):
    assert BestAndLastCheckpoint(tmp_path).state_key == "KeepCheckpoints"


def test_last_checkpoint_stores_best_score_under_state_key(tmp_path):
    metrics = run_training(tmp_path, *TINY_DETECTOR)
    callback_states = torch.load(tmp_path / "checkpoints/last.ckpt", weights_only=True)["callbacks"]
    assert callback_states["KeepCheckpoints"]["best"] == pytest.approx(metrics["val"]["auc"])
