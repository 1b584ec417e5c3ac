"""The training length, optimiser and learning-rate scheduler."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, SequentialLR

from forgery.components import ComponentConfig, bind_component, build_component


@dataclass(frozen=True)
class Schedule:
    """A training schedule. One step is one weight update, from `accumulate` batches on each rank."""

    steps: int
    val_every: int
    lr: float
    optimizer: ComponentConfig
    scheduler: ComponentConfig
    seed: int = 0
    accumulation_steps: int = 1
    gradient_clip_value: float | None = None
    gradient_clip_algorithm: str | None = None

    @property
    def epochs(self) -> int:
        """Return the number of Lightning epochs. An epoch is the interval between two validations."""
        return math.ceil(self.steps / self.val_every)

    @property
    def log_every(self) -> int:
        return max(10, self.steps // 500)

    @property
    def logger_interval(self) -> int:
        """Return Lightning's `log_every_n_steps`."""
        return min(self.log_every, self.val_every)

    def build_optimizer(self, parameters: Iterable[Any]) -> Optimizer:
        optimizer_factory = bind_component(self.optimizer, "optimizer", lr=self.lr)
        if self.gradient_clip_value and optimizer_factory.keywords.get(
            "fused"
        ):  # Lightning cannot clip these under AMP
            return optimizer_factory(parameters, fused=False)
        return optimizer_factory(parameters)

    def build_scheduler(self, optimizer: Optimizer, stages: Sequence[int]) -> LRScheduler | None:
        """Build the scheduler, if any. One that takes `total_steps` restarts for each step count in `stages`."""
        if not self.scheduler.get("_target_"):
            return None
        if len(stages) == 1 or "total_steps" not in bind_component(self.scheduler, "scheduler", total_steps=1).keywords:
            return build_component(self.scheduler, "scheduler", optimizer, total_steps=self.steps)
        schedulers = [build_component(self.scheduler, "scheduler", optimizer, total_steps=steps) for steps in stages]
        return SequentialLR(optimizer, schedulers, [sum(stages[:end]) for end in range(1, len(stages))])
