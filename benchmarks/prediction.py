"""Benchmark `forgery predict` with a user's Xception against plain_prediction.py, counting the startup of both.

python -m benchmarks.prediction [PHOTOGRAPH_COUNT VIDEO_COUNT]

The photographs are those under FORGERY_TEST_DATA. Without it, and in the videos, the faces are rendered.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any
from unittest import mock

import cv2
import numpy as np
import timm
import torch

from benchmarks.commands import run_predict, run_python
from benchmarks.jobs import run_job
from benchmarks.plain_prediction import FRAME_COUNT
from benchmarks.timing import DEVICE, measure_seconds
from forgery.data.readers import sample
from forgery.hub.assets import YUNET
from forgery.media.files import list_media_files
from forgery.media.images import read_image, write_image
from forgery.media.video import sample_evenly, write_video

GPU = DEVICE == "cuda"
PHOTOGRAPH_COUNT, VIDEO_COUNT = (10_000, 100) if GPU else (1_000, 2)
# The baseline's time per file is constant, so it is measured on this many files and extrapolated.
MAX_BASELINE_PHOTOGRAPHS, MAX_BASELINE_VIDEOS = (300, 6) if GPU else (50, 2)
VIDEO_LENGTH = 300  # frames of 480p
SHORT_RUN = ["data.people=4", "data.frames=1", "train.steps=1", "detector.real=1", "detector.fake=1", "logger=none"]
SHORT_RUN += ["backbone.weights=random", "train.workers=0", "strategy.compile=false", "+trainer.benchmark=false"]
ASSET_DIRECTORY = os.environ.get("FORGERY_ASSETS")  # read on import, because gpu_check replaces it


def render_scenes(width: int) -> list[np.ndarray]:
    """Return images of 480 × `width` pixels, each with one rendered face."""
    padding = (width - 480) // 2
    faces = (cv2.resize(read_image(path), (480, 480)) for path in sample.read(people=4, frames=1).items.path)
    return [cv2.copyMakeBorder(face, 0, 0, padding, padding, cv2.BORDER_REPLICATE) for face in faces]


def create_photographs(directory: Path, count: int) -> None:
    if "FORGERY_TEST_DATA" in os.environ:
        files = list_media_files(Path(os.environ["FORGERY_TEST_DATA"], "data/photos"))
        sources = [files[index] for index in sample_evenly(len(files), count)]
    else:
        scenes = render_scenes(640)
        sources = [directory.with_name(f"scene{index}.jpg") for index in range(len(scenes))]
        for source, scene in zip(sources, scenes, strict=True):
            write_image(source, scene)
    copy_files(sources, directory, count)


def create_videos(directory: Path, count: int) -> None:
    scene, source = render_scenes(854)[0], directory.with_name("source.mp4")
    with write_video(source, Fraction(25)) as write_frame:
        for index in range(VIDEO_LENGTH):
            write_frame(np.roll(scene, round(60 * np.sin(index / 20)), axis=1), index / 25)
    copy_files([source], directory, count)


def copy_files(sources: list[Path], directory: Path, count: int) -> None:
    directory.mkdir()
    for index, source in enumerate(islice(cycle(sources), count)):
        shutil.copyfile(source, directory / f"{index:06}{source.suffix}")


def compare_with_baseline(run: Path, input_directory: Path, max_baseline_count: int) -> dict[str, float]:
    paths = sorted(input_directory.iterdir())
    baseline_paths = [paths[index] for index in sample_evenly(len(paths), max_baseline_count)]
    output: list[str] = []
    command = "benchmarks/plain_prediction.py", YUNET.fetch(), run / "plain.pt", *baseline_paths
    baseline_seconds = measure_seconds(lambda: output.extend(run_python(*command).splitlines()))
    baseline_seconds += float(output[-1]) * (len(paths) - len(baseline_paths))
    seconds = measure_seconds(partial(run_predict, run, input_directory, "--frames", FRAME_COUNT))
    return {
        "files": len(paths),
        "seconds": round(seconds, 1),
        "baseline seconds": round(baseline_seconds, 1),
        "speed-up": round(baseline_seconds / seconds, 2),
    }


def measure_prediction_speed(photograph_count: int, video_count: int) -> dict[str, dict[str, float]]:
    """Compare the two programs on `photograph_count` photographs and `video_count` videos. 0 omits either."""
    workloads: list[tuple[str, Callable[[Path, int], None], int, int]] = [
        ("photographs", create_photographs, photograph_count, MAX_BASELINE_PHOTOGRAPHS),
        ("videos", create_videos, video_count, MAX_BASELINE_VIDEOS),
    ]
    results = {}
    with tempfile.TemporaryDirectory() as directory:
        run = run_job(Path(directory, "run"), "+experiment=ablation_block4", "budget=paper", *SHORT_RUN).path
        torch.save(timm.create_model("legacy_xception", num_classes=2).state_dict(), run / "plain.pt")
        for name, create_inputs, count, max_baseline_count in workloads:
            if count:
                create_inputs(Path(directory, name), count)
                results[name] = compare_with_baseline(run, Path(directory, name), max_baseline_count)
                print(f"  {name}: {results[name]}", flush=True)
    return results


def measure_for_gpu_check() -> Any:
    """Measure the full workloads on a GPU, and two photographs on a CPU."""
    if not ASSET_DIRECTORY:
        return "not measured: needs the face models in FORGERY_ASSETS"
    with mock.patch.dict(os.environ, FORGERY_ASSETS=ASSET_DIRECTORY):
        return measure_prediction_speed(*(PHOTOGRAPH_COUNT, VIDEO_COUNT) if GPU else (2, 0))


def main(photograph_count: int = PHOTOGRAPH_COUNT, video_count: int = VIDEO_COUNT) -> None:
    measure_prediction_speed(photograph_count, video_count)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
