"""Measure memory at the start and end of a long run, and for a short and a long video."""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from fractions import Fraction
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback

import forgery
from benchmarks.jobs import predict_in_process, run_job, run_with_callback
from benchmarks.timing import read_memory_mb
from forgery.data.readers import sample
from forgery.media.images import read_image
from forgery.media.video import write_video

TINY = ["data.people=12", "crop.size=32", "backbone=custom", "generator.width=4", "generator.perceptual_layers=0"]
STEPS, FRAMES = 1000, (100, 1000)


class MemoryRecorder(Callback):
    def __init__(self) -> None:
        self.readings: list[float] = []

    def on_validation_end(self, *args: Any) -> None:
        self.readings.append(read_memory_mb("VmRSS"))


def swap_video(directory: Path, source: Path, target: Path, out: Path) -> None:
    forgery.load_generators(directory).swap(source, target).save(out)


def measure_peak_memory(calls: list[tuple[Any, ...]]) -> list[float]:
    """Return this process's peak memory after each of `calls`, which are a function and its arguments."""
    peaks = []
    for function, *arguments in calls:
        function(*arguments)
        peaks.append(read_memory_mb("VmHWM"))
    return peaks


def measure_training_memory() -> list[float]:
    run_with_callback(
        recorder := MemoryRecorder(),
        *TINY,
        f"train.steps={STEPS}",
        f"train.val_every={STEPS // 10}",
        "self_blend.share=0.5",
    )
    return recorder.readings


def main() -> None:
    face = Path(sample.read(people=12).items.path[0])
    # Nothing here is timed, so two measurements run at once. Each has a new process: freed memory would hide a leak.
    with (
        tempfile.TemporaryDirectory() as temporary,
        ProcessPoolExecutor(2, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        training = pool.submit(measure_training_memory)
        directory, image = Path(temporary), read_image(face)
        for task in ("detector", "vfrn", "abm"):
            run_job(directory / task, *TINY, f"task={task}", "train.steps=2", "logger=none")
        clips = [directory / f"{frames}.mp4" for frames in FRAMES]
        for clip, frames in zip(clips, FRAMES, strict=True):
            with write_video(clip, Fraction(25)) as write:
                for index in range(frames):
                    write(image, index / 25)
        commands = {
            "predict": lambda clip: (predict_in_process, directory / "detector", [clip], directory / "out", True),
            "swap": lambda clip: (swap_video, directory, face, clip, directory / "swap.mp4"),
        }
        peaks = {name: pool.submit(measure_peak_memory, list(map(call, clips))) for name, call in commands.items()}
        print(f"  training, every {STEPS // 10} steps: {', '.join(f'{value:.0f}' for value in training.result())} MB")
        for name, future in peaks.items():
            short, long = future.result()
            print(f"  {name}, peak after {FRAMES[0]} and {FRAMES[1]} frames: {short:.0f} and {long:.0f} MB", flush=True)
