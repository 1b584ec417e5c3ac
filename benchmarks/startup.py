"""Benchmark command latency on one small input, including process startup."""

import os
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.commands import run_predict, run_python
from benchmarks.jobs import run_job
from benchmarks.timing import compare_durations
from forgery.data.readers import sample

SHORT_RUN = ["data.people=12", "train.steps=2", "logger=none"]


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        directory, import_torch = Path(temporary), partial(run_python, "-c", "import torch")
        compare_durations(
            "--help, against importing torch", partial(run_python, "-m", "forgery", "--help"), import_torch, 3
        )
        run_invalid_config = partial(
            run_python, "-m", "forgery.run", "train.steps=0", f"hydra.run.dir={directory}/run", exit_codes=(2,)
        )
        compare_durations("an invalid config, against importing torch", run_invalid_config, import_torch, 3)
        if "FORGERY_ASSETS" not in os.environ:
            return print("  not measured: prediction needs FORGERY_ASSETS")
        face = Path(sample.read(people=12).items.path[0])
        run_job(directory / "detector", "+experiment=fast", "backbone.weights=random", *SHORT_RUN)
        run_python("-m", "forgery", "export", directory / "detector", "--out", directory / "a.onnx")
        predict_onnx, predict_checkpoint = (
            partial(run_predict, directory / run, face) for run in ("a.onnx", "detector")
        )
        compare_durations("predict with DINOv2-small as ONNX, against its run", predict_onnx, predict_checkpoint, 3)
    return None
