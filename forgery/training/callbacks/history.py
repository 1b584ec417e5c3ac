"""The metric history for a run's report. It is stored in the checkpoint, so it stays complete across a resume."""

import math
from collections import defaultdict
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from forgery.errors import UserError
from forgery.training.module import TrainingModule


class MetricHistory(Callback):
    def __init__(self) -> None:
        self.entries: list[dict[str, float]] = []
        self._losses: dict[str, list[Tensor]] = defaultdict(list)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        """Record the mean losses every `log_every` steps only, because reading them synchronises the GPU."""
        assert isinstance(pl_module, TrainingModule)
        for name in outputs.keys() - {"loss"}:
            self._losses[name].append(outputs[name])
        if not pl_module.is_interval_end(batch_idx):
            return
        step = pl_module.completed_steps
        means = {
            name: float(trainer.strategy.reduce(torch.stack(values).mean()))
            for name, values in sorted(self._losses.items())
        }
        self._losses.clear()
        if non_finite_names := [name for name, value in means.items() if not math.isfinite(value)]:
            raise UserError(
                f"{non_finite_names[0]} is no longer finite at step {step}: got {means[non_finite_names[0]]}. "
                f"Earlier checkpoints are kept. Try a train.lr below {pl_module.schedule.lr}, "
                "or strategy.precision=32-true."
            )
        self.entries.append({"step": step, **means, "lr": pl_module.lr})

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, TrainingModule)
        if metrics := {name: float(value) for name, value in trainer.callback_metrics.items() if "val/" in name}:
            self.entries.append({"step": pl_module.completed_steps, **metrics})

    def get_validation_metrics(self, step: int) -> dict[str, float]:
        entries = (entry for entry in self.entries if entry["step"] == step)
        return {
            name.removeprefix("val/"): value
            for entry in entries
            for name, value in entry.items()
            if name.startswith("val/")
        }

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint["history"] = self.entries

    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        self.entries = checkpoint["history"]
