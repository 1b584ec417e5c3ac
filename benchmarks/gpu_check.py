"""Check every GPU code path, without downloads or datasets. Without a GPU, run tiny versions on the CPU.

The results contain no paths or user names.
"""

import argparse
import json
import os
import platform
import re
import sys
import tempfile
import time
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback

import forgery
from benchmarks import prediction, throughput
from benchmarks.jobs import run_job
from benchmarks.timing import DEVICE
from forgery.data.readers import sample
from forgery.inference.export import export_onnx
from forgery.media.images import read_image
from forgery.media.video import write_video

GPU = DEVICE == "cuda"
SMALL = ["data.people=12", "crop.size=64", "train.steps=4", "train.val_every=2", "train.workers=0", "logger=none"]
SMALL += ["+trainer.benchmark=false"]  # cuDNN would search for its fastest kernels far longer than these runs take
DETECTOR = [*SMALL, "backbone.weights=random"]
GENERATOR = [
    *SMALL,
    "generator.perceptual_weights=random",
    f"generator.perceptual_layers={2 if GPU else 0}",
    "generator.width=4",
]
SMALL_TALL = ["backbone=resnet18", "backbone.windows=null"]
METHODS = {  # each method's overrides on a CPU: a small backbone or a small batch
    **dict.fromkeys(["xception", "ffd", "spsl"], ("backbone=resnet18",)),
    **dict.fromkeys(["gend", "effort", "lora"], ("backbone.model=test_vit",)),
    "sbi": ("backbone=efficientnet_b0",),
    **dict.fromkeys(["f3net", "srm", "core", "recce", "ucf", "face_xray"], ("detector.real=2", "detector.fake=2")),
}


class SynchronisationGuard(Callback):
    """A callback that makes any synchronisation of the GPU an error, during the second batch of an evaluation."""

    def on_validation_batch_start(self, trainer: Any, module: Any, batch: Any, batch_idx: int) -> None:
        if GPU and batch_idx == 1:
            torch.cuda.set_sync_debug_mode("error")

    def on_validation_batch_end(self, *args: Any) -> None:
        if GPU:
            torch.cuda.set_sync_debug_mode("default")

    on_test_batch_start = on_validation_batch_start
    on_test_batch_end = on_exception = on_validation_batch_end


def train_and_get_loss(directory: Path, *overrides: str) -> float:
    """Train with `overrides` and return the last validation loss."""
    return run_job(directory, *overrides).metrics["history"][-1]["val/loss"]


def train_on_clips(directory: Path, *overrides: str) -> float:
    """Train on videos encoded from the sample dataset, treated as crops, and return the validation loss."""
    for (label, identity), frames in sample.read(people=12).items.groupby(["label", "person"]):
        with write_video(directory / f"videos/{('real', 'fake')[label]}/{identity}.mp4", Fraction(25)) as write:
            for index, path in enumerate(frames.path):
                write(read_image(path), index / 25)
    videos = ["data=folder", f"data.root={directory}/videos", "landmarks=none", "input.frames=4", "input.stride=1"]
    return train_and_get_loss(directory / "run", *overrides, *DETECTOR[1:], *videos)


def check_prediction(directory: Path) -> float:
    """Return the largest score difference between `DEVICE`, the CPU and ONNX Runtime."""
    run_job(directory, *DETECTOR, "backbone=custom", "landmarks=none")
    export_onnx(directory, directory / "a.onnx")
    detectors = [
        forgery.load_detector(*arguments)
        for arguments in [(directory, DEVICE), (directory, "cpu"), (directory / "a.onnx", "cpu")]
    ]
    max_abs_error = float(np.ptp([detector(sample.read(people=12).items.path[0]).score for detector in detectors]))
    assert max_abs_error < 1e-3, f"scores differ by {max_abs_error}"
    return max_abs_error


def check_resume(directory: Path) -> int:
    run_job(directory, *DETECTOR, "backbone=custom")
    (directory / "metrics.json").unlink()
    step = run_job(directory, f"resume={directory}").metrics["history"][-1]["step"]
    assert step == 4
    return step


def check_against_float32(directory: Path, *overrides: str) -> list[float]:
    """Return the validation losses with `overrides` and in float32, which must agree within 5%."""
    common = [*DETECTOR, "backbone=custom", "train.lr=1e-4", "strategy.precision=32-true"]
    reference_loss, loss = (
        train_and_get_loss(directory / "plain", *common),
        train_and_get_loss(directory / "changed", *common, *overrides),
    )
    assert abs(loss / reference_loss - 1) < 0.05, f"the loss is {loss} against {reference_loss}"
    return [loss, reference_loss]


def build_checks(directory: Path) -> dict[str, Callable[[Path], Any]]:
    def bind_overrides(check: Callable[..., Any], *overrides: str) -> Callable[[Path], Any]:
        return lambda run_directory: check(run_directory, *overrides)

    def count_evaluated_pairs(run_directory: Path, *overrides: str) -> int:
        return run_job(run_directory, *overrides).metrics["test"]["n_pairs"]

    trials = [*GENERATOR, f"task.generators={directory}", "trials.pairs=2", "trials.fid=none", "trials.csim=none"]
    return {
        **{
            f"method {name}": bind_overrides(
                train_and_get_loss, f"+method={name}", *DETECTOR, *([] if GPU else cpu_overrides)
            )
            for name, cpu_overrides in METHODS.items()
        },
        "method temporal": bind_overrides(train_on_clips, "+method=temporal"),
        "method tall": bind_overrides(train_on_clips, "+method=tall", *([] if GPU else SMALL_TALL)),
        "two kinds": bind_overrides(
            train_and_get_loss,
            *DETECTOR,
            "model=two_kinds",
            "backbone=clip_base",
            "backbone.model=test_vit",
            "backbone.readout=2",
        ),
        **{
            f"head {name}": bind_overrides(train_and_get_loss, *DETECTOR, "backbone=custom", f"attention={name}")
            for name in ("pca", "mam")
        },
        **{name: bind_overrides(train_and_get_loss, *GENERATOR, f"task={name}") for name in ("vfrn", "abm", "blender")},
        **{name: bind_overrides(count_evaluated_pairs, *trials, f"task={name}") for name in ("swap", "reenact")},
        "prediction and export": check_prediction,
        "resuming": check_resume,
        "evaluation without synchronisation": bind_overrides(
            train_and_get_loss,
            *DETECTOR,
            "backbone=custom",
            "train.eval_batch=2",
            "train.workers=2",
            "+callbacks._target_=benchmarks.gpu_check.SynchronisationGuard",
        ),
        **{
            name: bind_overrides(check_against_float32, f"strategy.precision={name}")
            for name in ("bf16-mixed", "16-mixed")
        },
        "compilation": bind_overrides(check_against_float32, "strategy.compile=true"),
        "compilation with a model's own losses": bind_overrides(
            train_and_get_loss, "+method=gend", *DETECTOR, "backbone.model=test_vit", "strategy.compile=true"
        ),
        "compilation with accumulation": bind_overrides(
            train_and_get_loss,
            *DETECTOR,
            "backbone=custom",
            "strategy.compile=true",
            "+trainer.accumulate_grad_batches=2",
        ),
        "compilation of VFRN's two stages": bind_overrides(
            train_and_get_loss, *GENERATOR, "task=vfrn", "crop.size=32", "train.steps=10", "strategy.compile=true"
        ),
        **{name: lambda _, measure=measure: measure() for name, measure in throughput.BENCHMARKS.items()},
        "speed of prediction": lambda _: prediction.measure_for_gpu_check(),
    }


def select_checks[T](checks: dict[str, T], patterns: list[str]) -> dict[str, T]:
    """Return the checks whose name contains one of `patterns`, or all of them if there is no pattern."""
    for pattern in patterns:
        if not any(pattern in name for name in checks):
            sys.exit(f"No check's name contains {pattern!r}. Choices: {'; '.join(checks)}")
    return {name: check for name, check in checks.items() if any(pattern in name for pattern in patterns or [""])}


def main(output: Path, patterns: list[str]) -> int:
    machine = torch.cuda.get_device_name() if GPU else f"no GPU: {platform.machine()}"
    results: dict[str, Any] = {"device": machine, "torch": torch.__version__, "python": platform.python_version()}
    # On a CPU, compiling to machine code takes minutes and says nothing about a GPU.
    with tempfile.TemporaryDirectory() as directory, torch.compiler.set_stance(force_backend=None if GPU else "eager"):
        os.environ["FORGERY_ASSETS"] = directory  # which holds no model file, so that none is downloaded
        for name, check in select_checks(build_checks(Path(directory)), patterns).items():
            start = time.monotonic()
            try:
                results[name] = {"passed": True, "result": check(Path(directory, name))}
            except Exception as error:  # one failure must not hide the next
                results[name] = {"passed": False, "error": re.sub(r"/\S+/", "…/", f"{type(error).__name__}: {error}")}
            results[name]["seconds"] = round(time.monotonic() - start, 1)
            print(name, results[name], flush=True)
            output.write_text(json.dumps(results, indent=2) + "\n")
    print(f"Results: {output}")
    return int(any(not result["passed"] for result in results.values() if isinstance(result, dict)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=Path("gpu-check.json"))
    parser.add_argument("--only", nargs="+", default=[], metavar="TEXT", help="run the checks whose name contains TEXT")
    arguments = parser.parse_args()
    sys.exit(main(arguments.output, arguments.only))
