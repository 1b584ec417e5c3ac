"""Data loaders whose sample order is a function of the step and the rank."""

import gc
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from pytorch_lightning import LightningDataModule, Trainer
from torch.utils.data import DataLoader, Dataset

from forgery.data.sampling import SampleRequest
from forgery.environment import WORKER_START_METHOD
from forgery.training.module import TrainingModule
from forgery.training.stopwatch import Stopwatch


class TrainSet(NamedTuple):
    samples: Dataset[Any]
    batch_sampler: Callable[[int], list[SampleRequest]]  # takes the global batch index, which interleaves the ranks


class EvalSet(NamedTuple):
    samples: Dataset[Any]
    requests: np.ndarray  # each row holds the fields of one `SampleRequest`


@dataclass(frozen=True)
class LoaderConfig:
    workers: int = 0
    eval_batch: int = 16


def _freeze_inherited_objects(worker_id: int) -> None:
    """Stop a forked worker from collecting its parent's garbage, whose finalisers may use CUDA or an inherited lock."""
    gc.freeze()


class EvalDataModule(LightningDataModule):
    def __init__(self, eval_set: EvalSet, loader_config: LoaderConfig) -> None:
        super().__init__()
        self.eval_set, self.loader_config = eval_set, loader_config

    def test_dataloader(self) -> DataLoader[Any]:
        return self._build_eval_loader(is_persistent=False)

    def _build_eval_loader(self, is_persistent: bool) -> DataLoader[Any]:
        """Return a loader for this rank's shard. Shards are padded to equal length; the module drops the duplicates."""
        samples, requests = self.eval_set
        trainer = self._trainer
        padded_length = math.ceil(len(requests) / trainer.world_size) * trainer.world_size
        shard = requests[np.arange(trainer.global_rank, padded_length, trainer.world_size) % len(requests)]
        return self._build_loader(samples, _EvalBatchSampler(shard, self.loader_config.eval_batch), is_persistent)

    def _build_loader(
        self, samples: Dataset[Any], batch_sampler: Iterable[Any], is_persistent: bool
    ) -> DataLoader[Any]:
        return DataLoader(
            samples,
            batch_sampler=batch_sampler,
            num_workers=self.loader_config.workers,
            multiprocessing_context=WORKER_START_METHOD if self.loader_config.workers else None,
            persistent_workers=is_persistent and self.loader_config.workers > 0,
            worker_init_fn=_freeze_inherited_objects,
            pin_memory=self._trainer.strategy.root_device.type == "cuda",
            generator=torch.Generator(),  # so that the loader does not advance the global RNG, which dropout uses
        )

    @property
    def _trainer(self) -> Trainer:
        assert self.trainer
        return self.trainer


class TrainDataModule(EvalDataModule):
    """The train and val splits. The workers of each loader start once, and live until training ends."""

    def __init__(self, train_set: TrainSet, val_set: EvalSet, loader_config: LoaderConfig) -> None:
        super().__init__(val_set, loader_config)
        self.train_set = train_set
        self.batch_size = len(train_set.batch_sampler(0))
        self._batches: Iterator[Any] = iter(())
        self._pending_indices = range(0)  # the batch indices that `_batches` has yet to yield

    @cached_property
    def wait_stopwatch(self) -> Stopwatch:
        """Return the stopwatch of the time that the device waits for training batches."""
        return Stopwatch(self._trainer.strategy.root_device)

    def train_dataloader(self) -> Iterable[Any]:
        """Return this rank's batches up to the next validation. Workers prefetch the later ones during it."""
        trainer, module = self._trainer, self._trainer.lightning_module
        assert isinstance(module, TrainingModule)
        schedule, start = module.schedule, module.completed_steps
        # SWA adds an epoch after the last step, to recompute the batch-norm statistics.
        final_step = schedule.steps if start < schedule.steps else start + schedule.val_every
        indices = range(start * schedule.accumulation_steps, final_step * schedule.accumulation_steps)
        if indices != self._pending_indices:
            global_indices = (index * trainer.world_size + trainer.global_rank for index in indices)
            requests = map(self.train_set.batch_sampler, global_indices)
            self._batches = iter(self._build_loader(self.train_set.samples, requests, is_persistent=False))
            self._pending_indices = indices
        return _EpochBatches(self._fetch_batch, min(len(indices), schedule.val_every * schedule.accumulation_steps))

    def _fetch_batch(self) -> Any:
        self._pending_indices = self._pending_indices[1:]
        with self.wait_stopwatch.measure_block():
            return next(self._batches)

    def val_dataloader(self) -> DataLoader[Any]:
        return self._val_loader

    @cached_property
    def _val_loader(self) -> DataLoader[Any]:
        return self._build_eval_loader(is_persistent=True)

    def teardown(self, stage: str) -> None:
        """Stop the training workers, by releasing their iterator. Lightning stops those of the val loader."""
        self._batches, self._pending_indices = iter(()), range(0)

    def on_exception(self, exception: BaseException) -> None:
        self.teardown("fit")


class _EpochBatches:
    """A sized iterable of the next `batch_count` batches. Iterating fetches lazily, as Lightning calls `iter` twice."""

    def __init__(self, fetch_batch: Callable[[], Any], batch_count: int) -> None:
        self.fetch_batch, self.batch_count = fetch_batch, batch_count

    def __len__(self) -> int:
        return self.batch_count

    def __iter__(self) -> Iterator[Any]:
        return (self.fetch_batch() for _ in range(self.batch_count))


class _EvalBatchSampler:
    def __init__(self, requests: np.ndarray, batch_size: int) -> None:
        self.requests, self.batch_size = requests, batch_size

    def __len__(self) -> int:
        return math.ceil(len(self.requests) / self.batch_size)

    def __iter__(self) -> Iterator[list[SampleRequest]]:
        for start in range(0, len(self.requests), self.batch_size):
            yield [SampleRequest(*request) for request in self.requests[start : start + self.batch_size].tolist()]
