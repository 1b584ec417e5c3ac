"""Tests of the warm-up loss, which prevents map collapse when forged regions are small."""

from unittest import mock

import numpy as np
import torch

from tests.helpers import TINY_DETECTOR, run_training

SMALL_REGIONS = [*TINY_DETECTOR, "data.people=60", "train.steps=160", "train.val_every=160", "detector.verdict_files=0"]
SMALL_REGIONS += ["self_blend.share=1", "~pseudo_fakes"]
SMALL_REGIONS += ["+pseudo_fakes={_target_: tests.detection.test_module.CheckerboardSource}"]


class CheckerboardSource:
    """A pseudo-fake source that adds a low-contrast checkerboard to one map cell."""

    def __call__(self, face, donors, rng):
        mask = np.zeros(face.image.shape[:2], np.float32)
        top, left = 8 * rng.integers(1, 5, 2)
        mask[top : top + 8, left : left + 8] = 1
        checkerboard = 30 * (np.indices(mask.shape).sum(axis=0) % 2 - 0.5) * mask
        return (face.image + checkerboard[..., None]).clip(0, 255).astype(np.uint8), mask, "speck"


def test_default_map_learns_small_regions_as_well_as_no_map(tmp_path):
    baseline = run_training(tmp_path / "baseline", *SMALL_REGIONS, "attention=none")["val"]
    default = run_training(tmp_path / "default", *SMALL_REGIONS)["val"]
    assert baseline["auc"] > 0.9
    assert default["auc"] >= baseline["auc"] - 0.02
    assert default["iou"] > 0.6


def test_map_collapses_on_small_regions_without_warm_up(tmp_path):
    assert run_training(tmp_path, *SMALL_REGIONS, "map_loss.warm_up=0")["val"]["iou"] < 0.1


def test_warm_up_loss_is_not_computed_after_warm_up(tmp_path):
    with mock.patch("forgery.detection.module.compute_warm_up_loss", return_value=torch.tensor(1.0)) as loss:
        history = run_training(tmp_path, *TINY_DETECTOR, "map_loss.warm_up=2")["history"]
    assert loss.call_count == 2
    assert [entry["train/warm_up"] for entry in history if "train/warm_up" in entry] == [0.75, 0]
