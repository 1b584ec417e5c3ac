"""The GPU benchmarks of training and sweeps. Without a GPU, they run at a size that only tests the code."""

import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer

from benchmarks import plain_lightning
from benchmarks.commands import run_python
from benchmarks.jobs import MeasurementCompleteError, run_job, run_with_callback
from benchmarks.timing import DEVICE, measure_seconds, synchronise_device
from forgery.training.callbacks.throughput import ThroughputMonitor, compute_throughput

GPU = DEVICE == "cuda"
# A job logs its throughput every 10 steps. The warm-up covers compilation and the batches prefetched during it.
WARM_UP_STEPS, TIMED_STEPS = (50, 150) if GPU else (5, 5)
LONG_RUN = ["train.steps=5000", "train.val_every=5000", "data.people=24", "logger=none"]
RANDOM_WEIGHTS = "backbone.weights=random"
SMALL_BATCH = ["crop.size=48", "detector.real=1", "detector.fake=1"]
XCEPTION = ["+experiment=ablation_block4", "budget=paper", RANDOM_WEIGHTS, *([] if GPU else SMALL_BATCH)]
# The VAE is a download, and its reconstructions are cached before training.
NO_VAE = [f"pseudo_fakes.{name}.autoencoder=0" for name in ("one_shot_swaps", "lip_syncs", "talking_heads")]
GENERAL = ["+experiment=general", RANDOM_WEIGHTS, *NO_VAE]
GENERAL += [] if GPU else ["backbone.model=test_vit", "backbone.readout=2", "crop.size=64"]
VFRN = ["task=vfrn", "budget=paper", "task.coarse_share=1e-6", "generator.perceptual_weights=random"]  # stage two
VFRN += [] if GPU else ["crop.size=32", "generator.perceptual_layers=0", "generator.width=4"]
RECIPES = {
    "Xception": (XCEPTION, plain_lightning.build_xception_baseline),
    "general": (GENERAL, plain_lightning.build_wrapped_baseline),
    "VFRN": (VFRN, plain_lightning.build_wrapped_baseline),
}
SWEEP = ["--config-name", "placement", RANDOM_WEIGHTS, "logger=none", "data.people=24"]
SWEEP += [] if GPU else [*SMALL_BATCH, "data.people=12", "train.steps=1", "placement=block1"]


class StepTimer(Callback):
    """A callback that times `TIMED_STEPS` steps after the warm-up, and then stops training."""

    def __init__(self) -> None:
        self.step_count = 0

    def on_train_batch_end(self, trainer: Trainer, *args: Any) -> None:
        self.step_count += 1
        if self.step_count == WARM_UP_STEPS:
            synchronise_device()
            self.start_time = time.perf_counter()
        elif self.step_count == WARM_UP_STEPS + TIMED_STEPS:
            synchronise_device()
            self.step_seconds, self.trainer = (time.perf_counter() - self.start_time) / TIMED_STEPS, trainer
            raise MeasurementCompleteError


def time_job(*overrides: str) -> StepTimer:
    run_with_callback(timer := StepTimer(), *overrides, *LONG_RUN)
    return timer


def measure_training_speed(recipe: str, is_compiled: bool = True) -> dict[str, float]:
    """Time the job of `recipe`, and then a plain Lightning loop with the same number of loader workers."""
    overrides, build_baseline = RECIPES[recipe]
    job = time_job(*overrides, f"strategy.compile={is_compiled}")
    data = job.trainer.datamodule
    monitor = next(callback for callback in job.trainer.callbacks if isinstance(callback, ThroughputMonitor))
    timed_intervals = monitor.intervals[len(monitor.intervals) * WARM_UP_STEPS // (WARM_UP_STEPS + TIMED_STEPS) :]
    with suppress(MeasurementCompleteError):
        plain_lightning.fit_baseline(build_baseline(job.trainer.lightning_module, data), baseline := StepTimer())
    return {
        "seconds a step": job.step_seconds,
        "times the plain loop's speed": baseline.step_seconds / job.step_seconds,
        **compute_throughput(timed_intervals),
        "workers": data.loader_config.workers,
    }


def measure_ddp_compilation() -> dict[str, float]:
    """Time Xception under DDP with one rank, which wraps the module and reduces its gradients as with several."""
    try:
        eager, compiled = (
            time_job(*XCEPTION, "strategy=ddp", "strategy.devices=1", f"strategy.compile={is_compiled}").step_seconds
            for is_compiled in (False, True)
        )
    finally:
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()
    return {"seconds a step": compiled, "times the eager speed": eager / compiled}


def measure_sweep_speed() -> dict[str, float]:
    """Time the placement sweep's eight rows with `jobs=auto`, and one row at a time."""
    with tempfile.TemporaryDirectory() as directory:
        row = ["budget=table", *(override for override in SWEEP[2:] if not override.startswith("placement="))]
        run_job(Path(directory, "prepare"), *row, "stage=prepare")  # so that neither sweep pays for the crops
        concurrent, serial = (
            measure_seconds(
                partial(run_python, "-m", "forgery.run", *SWEEP, f"jobs={jobs}", f"hydra.sweep.dir={directory}/{jobs}")
            )
            for jobs in ("auto", 1)
        )
    return {"seconds": concurrent, "times the speed of one row at a time": serial / concurrent}


BENCHMARKS = {
    **{f"speed of the compiled {name}": partial(measure_training_speed, name) for name in RECIPES},
    **{f"speed of the eager {name}": partial(measure_training_speed, name, False) for name in RECIPES if GPU},
    "speed of compilation under DDP": measure_ddp_compilation,
    "speed of a sweep": measure_sweep_speed,
}


def main() -> None:
    if not GPU:
        return print("  not measured: needs a GPU")
    for title, measure in BENCHMARKS.items():
        print(f"  {title}:", "; ".join(f"{name} {value:.3f}" for name, value in measure().items()), flush=True)
    return None
