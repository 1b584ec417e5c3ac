"""Line-based progress output, for terminals and cluster logs.

Lightning's progress bar counts batches per epoch, so it cannot estimate the remaining time of a run.
"""

import logging
import time
from datetime import timedelta
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer

from forgery.training.callbacks.history import MetricHistory
from forgery.training.module import TrainingModule

logger = logging.getLogger(__name__)

UNTIMED_BATCHES = 3  # the first batches include start-up costs
MIN_TIMED_BATCHES = 7
LOG_INTERVAL_SECONDS = 30


class ProgressLogger(Callback):
    def __init__(self, history: MetricHistory) -> None:
        self.history = history

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.timed_batch_count = -UNTIMED_BATCHES
        self.start_time = self.next_log_time = 0.0

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *args: Any, **kwargs: Any) -> None:
        assert isinstance(pl_module, TrainingModule)
        self.timed_batch_count += 1
        now = time.monotonic()
        if self.timed_batch_count <= 0:
            self.start_time = now
        elif self.timed_batch_count >= MIN_TIMED_BATCHES and now >= self.next_log_time:
            self.next_log_time = now + LOG_INTERVAL_SECONDS
            remaining_batches = (
                pl_module.schedule.steps - pl_module.completed_steps
            ) * pl_module.schedule.accumulation_steps
            remaining_seconds = (now - self.start_time) / self.timed_batch_count * remaining_batches
            self._log_progress(pl_module, f"about {timedelta(seconds=round(remaining_seconds))} of training left")

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, TrainingModule)
        self._log_progress(pl_module)

    def _log_progress(self, module: TrainingModule, *extra_fields: str) -> None:
        entries = self.history.entries[-2:]  # a validation's entry follows that of its step's training losses
        latest_values = {
            name: value for entry in entries if entry["step"] == entries[-1]["step"] for name, value in entry.items()
        }
        metrics = [f"{name} {value:.4g}" for name, value in latest_values.items() if name != "step"]
        logger.info("  ".join([f"step {module.completed_steps}/{module.schedule.steps}", *metrics, *extra_fields]))
