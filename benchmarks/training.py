"""Benchmark a training job, interleaved with a plain PyTorch loop and with each head's isolated step."""

import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer

from benchmarks import plain
from benchmarks.jobs import MeasurementCompleteError, run_with_callback
from benchmarks.timing import DEVICE, measure_seconds, synchronise_device
from forgery.components import build_component
from forgery.config.compose import load_builtin_config
from forgery.data.dataset import Sample
from forgery.detection.module import DetectorModule

PAPER = ["budget=paper", "train.val_every=2000", "data.people=24", "logger=none", "strategy.compile=false"]
Baselines = dict[str, Callable[[], object]]


class InterleavedTimer(Callback):
    """A callback that times the job in rounds of `steps` steps, and times each baseline between rounds."""

    def __init__(
        self, steps: int, rounds: int, make_baselines: Callable[[Any, Any], Baselines] = lambda module, batch: {}
    ) -> None:
        """Prepare for `rounds` timed rounds after one warm-up round."""
        self.steps, self.rounds = steps, rounds
        self.make_baselines, self.baselines, self.times = make_baselines, {}, defaultdict(list)
        self.start = self.idle_since = self.waited = 0.0

    def on_train_batch_start(self, *args: Any) -> None:
        self.waited += time.perf_counter() - self.idle_since

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, index: int) -> None:
        if module.completed_steps % self.steps == 0:
            synchronise_device()
            self.times["job"].append(time.perf_counter() - self.start)
            self.times["waiting"].append(self.waited)
            module.zero_grad()  # a baseline's CUDA graph would overwrite them
            self.baselines = self.baselines or self.make_baselines(module, batch)
            for name, baseline in self.baselines.items():
                self.times[name].append(measure_seconds(baseline))
            if len(self.times["job"]) > self.rounds:
                raise MeasurementCompleteError
            self.start, self.waited = time.perf_counter(), 0
        self.idle_since = time.perf_counter()

    def get_step_seconds(self, name: str) -> float:
        return median(self.times[name][1:]) / self.steps


def build_step_runner(reference: DetectorModule, batch: Sample, attention: str, count: int) -> Callable[[], None]:
    """Return a function that runs `count` optimiser steps on `batch`, without loader, trainer or logger."""
    network = build_component(
        reference.metadata.model | {"attention": dict(load_builtin_config("attention", attention))}, "model"
    )
    module = DetectorModule(
        network, reference.metadata, reference.objective, reference.schedule, reference.is_compiled
    ).to(DEVICE)
    optimizer, mixed = module.configure_optimizers()["optimizer"], reference.trainer.precision == "bf16-mixed"

    def run_steps() -> None:
        for _ in range(count):
            optimizer.zero_grad()
            with torch.autocast(DEVICE, torch.bfloat16, enabled=mixed):
                loss = module.training_loss_function(batch)[0]
            loss.backward()
            optimizer.step()
        synchronise_device()

    return run_steps


def measure_detector_speed(
    size: int, steps: int, rounds: int, *overrides: str, with_heads: bool = False
) -> dict[str, float]:
    """Time Xception with the attention map at `size` px, in `rounds` rounds of `steps` steps."""
    with plain.start_baseline_process() as run_in_subprocess:

        def build_baselines(module: DetectorModule, batch: Sample) -> Baselines:
            loop = partial(run_in_subprocess, plain.train, size, module.trainer.datamodule.loader_config.workers, steps)
            heads = ("regression", "pca") if with_heads else ()
            return {"plain": loop} | {head: build_step_runner(module, batch, head, steps) for head in heads}

        timer = InterleavedTimer(steps, rounds, build_baselines)
        run_with_callback(timer, "+experiment=ablation_block4", *PAPER, f"crop.size={size}", *overrides)
    step_seconds = timer.get_step_seconds("job")
    metrics = {
        "seconds a step": step_seconds,
        "times the plain loop's speed": timer.get_step_seconds("plain") / step_seconds,
        "waiting for data": timer.get_step_seconds("waiting") / step_seconds,
    }
    if with_heads:
        metrics["over the bare step"] = step_seconds / timer.get_step_seconds("regression") - 1
        metrics["the PCA head over the regression head"] = (
            timer.get_step_seconds("pca") / timer.get_step_seconds("regression") - 1
        )
    return metrics


def main() -> None:
    if DEVICE != "cpu":
        return print("  not measured: `throughput` times training on a GPU")
    rows = {
        "Xception at 192 px": partial(measure_detector_speed, 192, 1, 8, with_heads=True),
        "the same in float32": partial(measure_detector_speed, 192, 1, 8, "strategy.precision=32-true"),
    }
    for title, measure in rows.items():
        print(f"  {title}:", "; ".join(f"{name} {value:.3f}" for name, value in measure().items()), flush=True)
    return None
