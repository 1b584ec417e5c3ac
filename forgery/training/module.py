"""The base class of the package's LightningModules.

Training is measured in steps, and checkpoints are saved only at validations. Samples and seeds are functions of the
step, so a resumed run reproduces an uninterrupted run exactly.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from forgery.checkpoints.metadata import CheckpointMetadata
from forgery.devices import disable_tf32
from forgery.training.cluster import gather_objects
from forgery.training.schedule import Schedule

Results = dict[str, np.ndarray]  # one entry for each evaluated sample, in the dataset's order
Losses = tuple[Tensor, dict[str, Tensor]]  # the total, and its terms by name
MAX_PENDING_BATCHES = 64  # evaluation batches whose metrics stay on a GPU; copying them to the host synchronises it
FIRST_RANK_METRICS = ("features",)  # these are large, and only rank 0 writes them to a file


def _concatenate_results(parts: list[Results]) -> Results:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class TrainingModule(LightningModule):
    def __init__(
        self, network: nn.Module, metadata: CheckpointMetadata, schedule: Schedule, compiled: bool = False
    ) -> None:
        super().__init__()
        self.network = network
        self.metadata = metadata
        self.schedule = schedule
        self.is_compiled = compiled
        self.completed_steps = 0  # Lightning's `global_step` counts the steps of each optimiser separately
        self.lr = schedule.lr
        self.val_score = -math.inf
        self.results: Results = {}
        self._pending_batches: list[dict[str, Tensor]] = []
        self._batches: list[Results] = []
        self._steps_before_epoch = 0
        self._must_replay_schedulers = False

    def compute_batch_losses(self, batch: Any) -> Losses:
        """Run the training forward pass on `batch`, and return the total loss and its terms."""
        raise NotImplementedError

    def compute_sample_metrics(self, batch: Any) -> dict[str, Tensor]:
        """Return per-sample metrics of `batch`, including `row` and `loss`. All are retained, so omit images."""
        raise NotImplementedError

    def compute_validation_metrics(self, results: Results) -> tuple[float, dict[str, float]]:
        """Return the checkpoint selection score for `results` (higher is better), and the metrics to log."""
        raise NotImplementedError

    @cached_property
    def training_loss_function(self) -> Callable[[Any], Losses]:
        return self.compile_if_enabled(self.compute_batch_losses)

    def compile_if_enabled(self, forward: Callable[[Any], Losses]) -> Callable[[Any], Losses]:
        """Return `forward`, compiled if `compiled` is set. Use it only for training, whose batch shape is static."""
        if not self.is_compiled:
            return forward
        # This mode replays CUDA graphs. A second pass in one step would overwrite the first's gradients.
        can_replay = self.schedule.accumulation_steps == 1 and self.schedule.optimizer["name"] != "sam"
        return torch.compile(forward, dynamic=False, mode="reduce-overhead" if can_replay else None)

    def build_optimizer_config(self, optimizer: Optimizer, stages: Sequence[int]) -> Any:
        """Return the `configure_optimizers` entry for `optimizer`, whose `stages` are step counts."""
        scheduler = self.schedule.build_scheduler(optimizer, stages)
        if scheduler is None:
            return {"optimizer": optimizer}
        options = {"interval": "step", "monitor": "lr"} if self.automatic_optimization else {}
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, **options}}

    @property
    def schedulers(self) -> list[Any]:
        return [config.scheduler for config in self.trainer.lr_scheduler_configs]

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        """Step `scheduler`, except `ReduceLROnPlateau`, which `on_validation_epoch_end` steps.

        Lightning would step it after the checkpoint is saved, so a resumed run would miss one step.
        """
        if not isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step()

    def on_train_start(self) -> None:
        if self._must_replay_schedulers:  # a checkpoint of format version 1 holds no scheduler
            for scheduler in self.schedulers * self.completed_steps:
                self.lr_scheduler_step(scheduler, None)

    def on_train_epoch_start(self) -> None:
        self._steps_before_epoch = self.completed_steps
        seed = np.random.SeedSequence([self.schedule.seed, self.global_rank, self.completed_steps])
        torch.manual_seed(int(seed.generate_state(1)[0]))

    def is_step_end(self, batch_idx: int) -> bool:
        return (batch_idx + 1) % self.schedule.accumulation_steps == 0

    def is_interval_end(self, batch_idx: int) -> bool:
        """Return whether `batch_idx` completes `log_every` steps or an epoch. Only then may callbacks synchronise."""
        is_periodic = self.completed_steps % self.schedule.log_every == 0 and self.is_step_end(batch_idx)
        return is_periodic or self.trainer.is_last_batch

    def log_losses(self, losses: dict[str, Tensor], batch_idx: int) -> dict[str, Tensor]:
        """Update `completed_steps`, log `losses`, and return them detached under their logged names."""
        # Derived from `batch_idx` instead of incremented, because SAM runs each batch twice.
        self.completed_steps = self._steps_before_epoch + (batch_idx + 1) // self.schedule.accumulation_steps
        self.lr = float(self.trainer.optimizers[0].param_groups[0]["lr"])
        # Clone the losses, because the next replay of a CUDA graph overwrites its outputs.
        logged_values = {f"train/{name}": loss.detach().float().clone() for name, loss in losses.items()}
        # `log_dict` costs a tenth of a GPU step, so call it only on steps that Lightning writes, and on an epoch's
        # first and last batch so that monitoring callbacks find these metrics.
        if self._is_logging_step(batch_idx) or batch_idx == 0 or self.trainer.is_last_batch:
            # Pass tensors: Lightning would copy Python floats to the GPU, which synchronises it.
            counters = {"lr": torch.tensor(self.lr), "step": torch.tensor(float(self.completed_steps))}
            self.log_dict(logged_values | counters, batch_size=1)
        return logged_values

    def _is_logging_step(self, batch_idx: int) -> bool:
        """Return whether Lightning writes logs at `batch_idx`. Under manual optimisation it counts batches."""
        batch_count = self._steps_before_epoch * self.schedule.accumulation_steps + batch_idx + 1
        step = math.ceil(batch_count / self.schedule.accumulation_steps) if self.automatic_optimization else batch_count
        return step % max(self.trainer.log_every_n_steps, 1) == 0  # type: ignore[attr-defined]

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        with torch.autocast(self.device.type, enabled=False), disable_tf32():  # so that thresholds hold on any device
            metrics = self.compute_sample_metrics(batch)
        self._pending_batches.append(metrics)
        if self.device.type == "cpu" or len(self._pending_batches) == MAX_PENDING_BATCHES:
            self._copy_pending_batches()

    def _copy_pending_batches(self) -> None:
        """Copy the metrics to NumPy. Small tensors retained between large allocations would fragment the heap."""
        batches, self._pending_batches = self._pending_batches, []
        if batches:
            with torch.autocast(self.device.type, enabled=False):  # under bf16 autocast, `cat` rejects float16
                tensors = {name: torch.cat([batch[name].to(self.device) for batch in batches]) for name in batches[0]}
            self._batches.append({name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()})

    def test_step(self, batch: Any, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def on_validation_epoch_end(self) -> None:
        results = self._gather_results()
        self.val_score, metrics = self.compute_validation_metrics(results)
        if self.trainer.sanity_checking:
            return
        metrics["loss"] = float(results["loss"].mean())
        logged_values = {f"val/{name}": value for name, value in metrics.items()}
        self.log_dict({**logged_values, "step": float(self.completed_steps)}, sync_dist=True)
        for scheduler in self.schedulers:
            if isinstance(scheduler, ReduceLROnPlateau):
                scheduler.step(metrics["loss"] if scheduler.mode == "min" else self.val_score)

    def on_test_epoch_end(self) -> None:
        self.results = self._gather_results()

    def _gather_results(self) -> Results:
        """Gather the per-sample metrics from all ranks, and drop the duplicates that pad the shards."""
        self._copy_pending_batches()
        results, self._batches = _concatenate_results(self._batches), []
        if self.trainer.world_size > 1:
            results = self._gather_shards(results)
        unique_indices = np.unique(results["row"], return_index=True)[1]
        return {name: values[unique_indices] for name, values in results.items()}

    def _gather_shards(self, shard: Results) -> Results:
        """Return the concatenation of every rank's `shard`. Only rank 0 receives `FIRST_RANK_METRICS`."""
        large_metrics = {name: shard.pop(name) for name in FIRST_RANK_METRICS if name in shard}
        large_shards: list[Any] = [{}] * self.trainer.world_size
        torch.distributed.gather_object(large_metrics, large_shards if self.trainer.is_global_zero else None, dst=0)
        return _concatenate_results(gather_objects(self.trainer, shard)) | _concatenate_results(large_shards)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["forgery"] = self.metadata.model_copy(update={"step": self.completed_steps}).to_stored_dict()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.completed_steps = checkpoint["forgery"]["step"]
        self._must_replay_schedulers = checkpoint["forgery"]["format"] == 1
