"""Training of examples/edge_model, whose `compute_losses` reads the masks and the fake types."""

import importlib
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch

import forgery
from forgery.data.readers.sample import FAKE_TYPES
from forgery.detection.checkpoint import load_network
from tests.helpers import SMALL_JOB

EXAMPLE_DIRECTORY = forgery.HOME / "examples/edge_model"
JOB = [*SMALL_JOB, "detector.verdict_files=0"]


@pytest.fixture(scope="module")
def model_class():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLE_DIRECTORY)
        yield importlib.import_module("edge_model").EdgeModel


@pytest.fixture(scope="module")
def training(model_class, tmp_path_factory):
    """Return the run and the batches passed to `compute_losses`. Three of each batch's ten fakes are pseudo-fakes."""
    overrides = ["model=edge_model", "train.steps=30", "train.val_every=30", "train.lr=0.01"]
    overrides += ["self_blend.share=0.3", "self_blend.paired=true", "+metrics@metrics.edge_dice=edge_dice"]
    with mock.patch.object(model_class, "compute_losses", autospec=True, side_effect=model_class.compute_losses) as spy:
        run = forgery.train([*JOB, *overrides], tmp_path_factory.mktemp("edge_model"), EXAMPLE_DIRECTORY / "conf")
    return run, [call.args[2] for call in spy.call_args_list]


def test_example_satisfies_model_contract(model_class):
    forgery.check_model(lambda: model_class(4, 1, 1, fake_type_count=3), 32)


@pytest.mark.parametrize("key", ["train/edge", "train/fake_type"])
def test_training_reduces_logged_loss(training, key):
    losses = [entry[key] for entry in training[0].metrics["history"] if key in entry]
    assert np.mean(losses[-2:]) < np.mean(losses[:2]) - 0.01


def test_example_metric_is_averaged_over_faces_with_an_edge(training):
    run, scores = training[0], pd.read_csv(training[0].path / "scores.csv")
    assert scores.edge_dice[scores.label == 0].isna().all()
    assert 0 < run.metrics["test"]["edge_dice"] == pytest.approx(scores.edge_dice.mean())
    assert 0 < run.metrics["val"]["edge_dice"] < 1


def test_compute_losses_is_called_once_per_training_step(training):
    assert len(training[1]) == 30


def test_checkpoint_restores_fake_type_count(training):
    _, network = load_network(training[0].path, ["edge_model"])
    assert network.fake_type_head.out_features == len(FAKE_TYPES) + 2  # with real and pseudo-fake


def test_fake_types_are_zero_for_reals_and_last_for_pseudo_fakes(training):
    fake_types = torch.stack([batch.fake_types for batch in training[1]])
    assert fake_types[:, :6].unique().tolist() == [0]
    assert fake_types[:, 6:13].unique().tolist() == list(range(1, len(FAKE_TYPES) + 1))
    assert fake_types[:, 13:].unique().tolist() == [len(FAKE_TYPES) + 1]


def test_paired_pseudo_fakes_point_to_reals_of_same_identity(training):
    for batch in training[1]:
        counterparts = batch.pair_indices[13:]
        assert ((counterparts >= 0) & (counterparts < 3)).all()
        assert torch.equal(batch.identities[counterparts], batch.identities[13:])


def test_masks_are_unit_range_at_crop_resolution(training):
    batch = training[1][0]
    assert batch.masks.shape == (16, 48, 48)
    assert (batch.masks[:6].max(), batch.masks[6:].max()) == (0, 1)


def test_too_small_fake_type_count_is_rejected(model_class, tmp_path):
    with pytest.raises(forgery.UserError, match="fake_type_count=2, but the training data needs"):
        forgery.train([*JOB, "model=edge_model", "+model.fake_type_count=2"], tmp_path, EXAMPLE_DIRECTORY / "conf")
