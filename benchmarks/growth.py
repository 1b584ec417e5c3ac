"""Measure commands' time and peak memory at two input sizes, with tiny networks. Requires FORGERY_TEST_DATA."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torchvision.models import resnet18

from benchmarks.commands import REPOSITORY_ROOT, run_python
from benchmarks.jobs import run_job
from benchmarks.preparation import make_clip
from benchmarks.videos import repeat_video
from forgery.data.readers.df40 import FAMILIES
from forgery.media.files import list_media_files
from forgery.media.images import read_image, write_image

TINY = ["crop.size=48", "backbone=resnet18", "backbone.weights=random", "train.steps=2", "logger=none"]
TINY += ["detector.verdict_files=0", "detector.false_alarm_rate=0.3"]
LISTING = "import sys; from forgery.data.readers import df40; df40.read(sys.argv[1], sys.argv[1])"
REPORT = """
import json, sys, pathlib, forgery
from forgery.inference.report import write_prediction_report
run, directory, count = sys.argv[1], pathlib.Path(sys.argv[2]), int(sys.argv[3])
line = json.loads((directory / "predictions.jsonl").read_text())
lines = (line | {"path": f"{number}.jpg", "score": number / count} for number in range(count))
write_prediction_report(forgery.load_detector(run).metadata, lines, [], directory)
"""
# A forked child would count its parent's pages in its peak, so a small intermediate process starts it.
MEASURE_PEAK_MEMORY = """
import resource, subprocess, sys
code = subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL).returncode
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
sys.exit(code)
"""
ArgumentBuilder = Callable[[int], list[object]]  # maps an input size to interpreter arguments


def measure_command(
    title: str, sizes: tuple[int, int], build_arguments: ArgumentBuilder, directory: Path = REPOSITORY_ROOT
) -> None:
    results = []
    for size in sizes:
        command, start = (
            [sys.executable, "-c", MEASURE_PEAK_MEMORY, *map(str, build_arguments(size))],
            time.perf_counter(),
        )
        process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        results.append(f"{size:,}: {time.perf_counter() - start:.1f} s and {float(process.stdout):.0f} MB")
    print(f"  {title}: {'; '.join(results)}", flush=True)


def create_df40_tree(root: Path, count: int) -> Path:
    """Create a DF40 tree of about `count` empty frame files, which the reader never opens."""
    videos = [f"{method}/ff/frames/{n:03}_000" for method in FAMILIES for n in range(count // 32 // len(FAMILIES))]
    for create_video in [*videos, "FaceForensics++/original_sequences/youtube/c23/frames/000"]:
        (root / create_video).mkdir(parents=True)
        for frame in range(32):
            os.mknod(f"{root}/{create_video}/{frame:03}.png")
    (root / "FaceForensics++/test.json").write_text(json.dumps([["000", "001"]]))
    return root


def link_photographs(photos: Path, root: Path, count: int) -> Path:
    for label in ("real", "fake"):
        (root / label).mkdir(parents=True)
        for path in list_media_files(photos / label / "ciplab")[: count // 2]:
            (root / label / path.name).symlink_to(path)
    return root


def main() -> None:
    if "FORGERY_TEST_DATA" not in os.environ:
        return print("  not measured: needs FORGERY_TEST_DATA")
    data = Path(os.environ["FORGERY_TEST_DATA"], "data").absolute()
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        frames = run_job(directory / "frames", *TINY, "data.people=40").path
        videos = ["data=folder", f"data.root={data}/grid", "self_blend.share=1", "frames=8"]
        clips = run_job(directory / "clips", "+method=temporal", *TINY, *videos).path
        clip = make_clip(data / "grid/bbaf2n.mpg", directory / "clip.mp4", 480)
        torch.save(resnet18(num_classes=1).state_dict(), directory / "theirs.pth")

        def build_predict_arguments(run: Path, file: Path) -> list[object]:
            return ["-m", "forgery", "predict", run, file, "--overwrite", "--out", directory / "out"]

        def create_video(minutes: int) -> Path:
            return repeat_video(clip, directory / "long.mp4", 5 * minutes)

        def build_adapt_arguments(count: int) -> list[object]:
            root = link_photographs(data / "photos", directory / f"examples{count}", count)
            # `adapt` rejects a result at chance, so the fakes get a colour cast that a random network can detect.
            for path in list_media_files(root / "fake"):
                image = read_image(path)
                path.unlink()
                write_image(path, (image * [0.7, 1, 0.7]).astype("uint8"), synthetic=True)
            run_python("-m", "forgery", "calibrate", frames, root / "real", "--out", root / "calibrated")
            examples = "--real", root / "real", "--fake", root / "fake"
            return ["-m", "forgery", "adapt", root / "calibrated", *examples, "--out", root / "run"]

        def build_test_arguments(count: int) -> list[object]:
            root = link_photographs(data / "photos", directory / f"test{count}", count)
            overrides = [
                "--config-dir",
                "conf",
                "+experiment=theirs",
                f"model.weights={directory}/theirs.pth",
                "logger=none",
            ]
            return ["-m", "forgery.run", *overrides, "data=folder", f"data.root={root}", f"hydra.run.dir={root}_run"]

        measure_command(
            "predict, minutes of video", (6, 60), lambda size: build_predict_arguments(frames, create_video(size))
        )
        measure_command(
            "predict with clips, minutes of video",
            (1, 10),
            lambda size: build_predict_arguments(clips, create_video(size)),
        )
        measure_command("adapt, examples", (60, 600), build_adapt_arguments)
        measure_command(
            "a test of outside weights, photographs",
            (100, 1000),
            build_test_arguments,
            REPOSITORY_ROOT / "examples/outside_weights",
        )
        measure_command(
            "reading DF40, frames",
            (40_000, 400_000),
            lambda size: ["-c", LISTING, create_df40_tree(directory / str(size), size)],
        )
        predict_arguments = build_predict_arguments(frames, data / "london/neutral_front/003_03.jpg")
        subprocess.run([sys.executable, *map(str, predict_arguments)], capture_output=True, check=True)
        measure_command(
            "a prediction's report, files", (2000, 20_000), lambda size: ["-c", REPORT, frames, directory / "out", size]
        )
    return None
