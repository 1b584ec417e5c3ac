"""Learning-rate schedules built on `LambdaLR`."""

import math

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR


def warmup_cosine(optimizer: Optimizer, total_steps: int, warmup: float = 0.1) -> LambdaLR:
    """Return a cosine decay with a linear warm-up over the fraction `warmup` of `total_steps`."""

    def compute_factor(step: int) -> float:
        warmup_factor = (step + 1) / (warmup * total_steps) if warmup else 1
        return min(warmup_factor, (1 + math.cos(math.pi * step / total_steps)) / 2)

    return LambdaLR(optimizer, compute_factor)


def late_linear(optimizer: Optimizer, total_steps: int, start: float = 0.75) -> LambdaLR:
    """Return a schedule that is constant for the fraction `start` of `total_steps`, then decays linearly to 0."""
    return LambdaLR(optimizer, lambda step: min((1 - step / total_steps) / (1 - start), 1))
