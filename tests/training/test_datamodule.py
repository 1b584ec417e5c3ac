import gc
import multiprocessing
import weakref
from unittest import mock

import numpy as np
import pytest
import torch
from pytorch_lightning import Callback

from forgery.training.datamodule import EvalDataModule, EvalSet, LoaderConfig
from tests.helpers import TINY_DETECTOR, load_weights, run_training

OVERRIDES = [*TINY_DETECTOR, "train.steps=5", "+trainer.accumulate_grad_batches=2", "detector.verdict_files=0"]


class WorkerRecorder(Callback):
    pids = []

    def on_validation_end(self, trainer, pl_module):
        self.pids.append({child.pid for child in multiprocessing.active_children()})


@pytest.fixture(scope="module")
def run_with_workers(tmp_path_factory):
    directory = tmp_path_factory.mktemp("workers")
    earlier_pids = {child.pid for child in multiprocessing.active_children()}
    run_training(directory, *OVERRIDES, "train.workers=1", f"+callbacks._target_={__name__}.WorkerRecorder")
    return directory, [pids - earlier_pids for pids in WorkerRecorder.pids]


def test_workers_live_through_validations(run_with_workers):
    _, pids = run_with_workers
    assert len(pids[0]) == 2  # one for training and one for validation
    assert pids == [pids[0]] * 3


def test_workers_stop_after_training(run_with_workers):
    _, pids = run_with_workers
    assert not pids[0] & {child.pid for child in multiprocessing.active_children()}


def test_weights_do_not_depend_on_workers_or_validation_interval(run_with_workers, tmp_path):
    run_training(tmp_path, *OVERRIDES, "train.workers=0", "train.val_every=5")
    torch.testing.assert_close(load_weights(tmp_path), load_weights(run_with_workers[0]), rtol=0, atol=0)


class GarbageProbe:
    """A dataset that collects garbage, and returns whether a reference cycle of the parent process survived."""

    def __init__(self):
        cycle = Callback()
        cycle.cycle = cycle
        self.reference = weakref.ref(cycle)

    def __getitem__(self, request):
        gc.collect()
        return self.reference() is not None


def test_worker_does_not_finalise_garbage_of_parent():
    gc.disable()
    try:
        data = EvalDataModule(EvalSet(GarbageProbe(), np.zeros((1, 3), int)), LoaderConfig(workers=1))
        data.trainer = mock.Mock(world_size=1, global_rank=0)
        assert [batch.tolist() for batch in data.test_dataloader()] == [[True]]
    finally:
        gc.enable()
