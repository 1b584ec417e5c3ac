"""The speed of training, and the fraction of it that is spent waiting for the data loader."""

import time
from typing import Any, NamedTuple

import torch
from pytorch_lightning import Callback, LightningModule, Trainer

from forgery.training.datamodule import TrainDataModule
from forgery.training.module import TrainingModule


class Interval(NamedTuple):
    """A span of training steps. It excludes validation and checkpointing."""

    image_count: int  # on all ranks; a clip counts as one image
    seconds: float
    wait_seconds: float  # on the rank that waited longest
    is_warm_up: bool  # the first interval of a process includes the loader's start-up and compilation


def compute_throughput(intervals: list[Interval]) -> dict[str, float]:
    seconds = sum(interval.seconds for interval in intervals)
    return {
        "images_per_second": sum(interval.image_count for interval in intervals) / seconds,
        "data_wait_fraction": min(sum(interval.wait_seconds for interval in intervals) / seconds, 1),
    }


class ThroughputMonitor(Callback):
    """A callback that logs `throughput/*` at the steps where `MetricHistory` already synchronises the device."""

    def __init__(self) -> None:
        self.intervals: list[Interval] = []
        self._is_warm_up = True

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._start_time, self._batch_count = time.perf_counter(), 0

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        assert isinstance(pl_module, TrainingModule)
        self._batch_count += 1
        if not pl_module.is_interval_end(batch_idx):
            return
        data: TrainDataModule = trainer.datamodule  # type: ignore[attr-defined]
        local_wait_seconds = torch.tensor(data.wait_stopwatch.pop_seconds(), device=pl_module.device)
        wait_seconds = float(trainer.strategy.reduce(local_wait_seconds, reduce_op="max"))
        now, image_count = time.perf_counter(), self._batch_count * data.batch_size * trainer.world_size
        self.intervals.append(Interval(image_count, now - self._start_time, wait_seconds, self._is_warm_up))
        self._start_time, self._batch_count, self._is_warm_up = now, 0, False
        metrics = {f"throughput/{name}": value for name, value in compute_throughput(self.intervals[-1:]).items()}
        for experiment_logger in trainer.loggers:
            experiment_logger.log_metrics(metrics, pl_module.completed_steps)

    def summarise_run(self) -> dict[str, float]:
        """Return the throughput after the warm-up, or an empty dictionary if no step followed it."""
        intervals = [interval for interval in self.intervals if not interval.is_warm_up]
        return compute_throughput(intervals) if intervals else {}

    def state_dict(self) -> dict[str, Any]:
        return {"intervals": [tuple(interval) for interval in self.intervals]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.intervals = [Interval(*fields) for fields in state_dict["intervals"]]
