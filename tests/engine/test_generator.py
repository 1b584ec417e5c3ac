from pathlib import Path

import pytest
import torch

from forgery.errors import UserError
from tests.helpers import SMALL_JOB, TINY_GENERATOR, load_weights, run_training


def test_fine_tuning_starts_from_parent_weights(tmp_path, generators):
    run_training(
        tmp_path,
        *SMALL_JOB,
        "generator.perceptual_layers=0",
        "task=abm",
        f"init_from={generators}/abm",
        "train.lr=1e-12",
    )
    torch.testing.assert_close(load_weights(tmp_path), load_weights(generators / "abm", "best"))


def test_fine_tuning_keeps_bottleneck_of_stored_generator(tmp_path):
    """Release 0.3.0 stored no bottleneck."""
    parent = Path(__file__).parents[1] / "stored/version3/vfrn"
    metrics = run_training(tmp_path, *TINY_GENERATOR, "+experiment=paper_vfrn", f"init_from={parent}", "data.seed=1")
    assert "bottleneck=4" in metrics["about"]["model"]


def test_fine_tuning_rejects_checkpoint_of_different_task(tmp_path, generators):
    with pytest.raises(UserError, match="task=abm"):
        run_training(tmp_path, *TINY_GENERATOR, "task=vfrn", f"init_from={generators}/abm")
