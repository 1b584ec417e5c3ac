"""Tests of distributed training and evaluation, with two CPU ranks in subprocesses."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning import Callback

from forgery.data.readers import sample
from tests.helpers import (
    TINY_DETECTOR,
    TINY_GENERATOR,
    load_weights,
    read_metrics,
    run_hydra_cli,
    run_training,
)

DDP = ["strategy=ddp", "strategy.accelerator=cpu"]


class ParameterRecorder(Callback):
    """A callback that saves each rank's final parameters to `directory`."""

    def __init__(self, directory):
        self.directory = Path(directory)

    def on_train_end(self, trainer, pl_module):
        parameters = {name: parameter.detach() for name, parameter in pl_module.named_parameters()}
        torch.save(parameters, self.directory / f"rank{trainer.global_rank}.pt")


def run_ddp_training(directory, *overrides):
    recorder = ["+callbacks._target_=tests.training.test_module.ParameterRecorder", f"+callbacks.directory={directory}"]
    result = run_hydra_cli(*overrides, *DDP, *recorder, f"hydra.run.dir={directory}/run")
    assert result.returncode == 0, result.stderr
    return SimpleNamespace(directory=directory, path=directory / "run", overrides=overrides, stdout=result.stdout)


@pytest.fixture(scope="module")
def ddp_detector(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ddp_detector")
    items = sample.read(people=12).items[["path", "label", "person"]]
    items.assign(split=["train"] * 64 + ["val"] * 15 + ["test"] * 17).to_csv(directory / "list.csv")
    data = ["data=csv", f"data.root={directory}/list.csv", "landmarks=none"]
    return run_ddp_training(directory, *TINY_DETECTOR[1:], *data, "attention=pca")


@pytest.fixture(scope="module")
def ddp_vfrn(tmp_path_factory):
    return run_ddp_training(tmp_path_factory.mktemp("ddp_vfrn"), *TINY_GENERATOR, "task=vfrn")


@pytest.mark.parametrize("fixture_name", ["ddp_detector", "ddp_vfrn"])
def test_ranks_end_with_identical_parameters(request, fixture_name):
    directory = request.getfixturevalue(fixture_name).directory
    torch.testing.assert_close(torch.load(directory / "rank1.pt"), torch.load(directory / "rank0.pt"), rtol=0, atol=0)


def test_only_one_rank_logs_report_path(ddp_detector):
    assert ddp_detector.stdout.count("Report:") == 1


def test_distributed_evaluation_matches_single_rank(tmp_path, ddp_detector):
    actual = read_metrics(ddp_detector.path)["test"]
    expected = run_training(tmp_path, *ddp_detector.overrides, "stage=test", f"checkpoint={ddp_detector.path}")["test"]
    assert actual["n_real"] + actual["n_fake"] == 17
    for name in ("n_real", "n_fake", "auc", "eer"):
        assert actual[name] == expected[name]
    runs = tmp_path, ddp_detector.path
    for name in ("scores.csv", "verdicts.csv"):
        pd.testing.assert_frame_equal(*(pd.read_csv(run / name) for run in runs), atol=1e-5)
    np.testing.assert_allclose(*(np.load(run / "features.npy") for run in runs), atol=2e-3)


def test_distributed_vfrn_evaluates_each_face_once(ddp_vfrn, generators):
    assert read_metrics(ddp_vfrn.path)["test"]["n_faces"] == read_metrics(generators / "vfrn")["test"]["n_faces"]


def test_distributed_vfrn_trains_detail_stage_on_both_ranks(ddp_vfrn, generators):
    name = "network.detail.output.weight"  # initialised to zero
    weight = load_weights(ddp_vfrn.path)[name]
    assert weight.any()
    assert not torch.equal(weight, load_weights(generators / "vfrn")[name])  # the second rank adds other samples
