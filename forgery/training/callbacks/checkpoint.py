"""Atomic saving of the best and the last checkpoint."""

import math
import os
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from forgery.storage.files import write_atomically
from forgery.training.module import TrainingModule

RESUME_ONLY_KEYS = ("optimizer_states", "lr_schedulers", "callbacks", "current_model_state", "averaging_state")


class AtomicCheckpointIO(TorchCheckpointIO):
    """Checkpoint I/O that preserves the previous file if the process is killed or the disk fills during a save."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        excluded_keys = (storage_options or {}).get("excluded_keys", ())
        try:
            with write_atomically(Path(path)) as temporary_path, temporary_path.open("wb") as file:
                torch.save({key: value for key, value in checkpoint.items() if key not in excluded_keys}, file)
                file.flush()
                os.fsync(file.fileno())
        except (OSError, RuntimeError) as error:  # some versions of torch wrap the OSError in a RuntimeError
            raise OSError(f"{path} could not be written: {error.__context__ or error}") from error


class BestAndLastCheckpoint(Checkpoint):
    """A callback that saves best.ckpt and last.ckpt after each validation.

    `ModelCheckpoint(save_last=True)` leaves last.ckpt stale when the monitored metric does not improve.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.best_score = -math.inf
        self.stopped_early = False

    @property
    def state_key(self) -> str:
        """Return the key in stored `last.ckpt` files.

        With another key, a resumed run would overwrite its best checkpoint.
        """
        return "KeepCheckpoints"

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.should_stop = self.stopped_early

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, TrainingModule)
        self.stopped_early = trainer.should_stop
        self.save_if_best(trainer, pl_module)
        trainer.save_checkpoint(self.directory / "last.ckpt", weights_only=False)

    def save_if_best(self, trainer: Trainer, module: TrainingModule) -> None:
        if trainer.strategy.broadcast(module.val_score >= self.best_score):
            self.best_score = module.val_score
            # `weights_only=True` would skip the hook in which a weight-averaging callback inserts its weights.
            options = {"excluded_keys": RESUME_ONLY_KEYS}
            trainer.save_checkpoint(self.directory / "best.ckpt", weights_only=False, storage_options=options)

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best_score, "stopped_early": self.stopped_early}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best_score, self.stopped_early = state_dict["best"], state_dict.get("stopped_early", False)
