"""Each test blocks the network until another stage has advanced, so it fails by timeout if stages do not overlap."""

import multiprocessing
import subprocess
import sys
import threading
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

import forgery
from forgery.inference import batch
from forgery.inference.cropping import FaceCropper
from forgery.inference.detector import Detector
from forgery.media.frame_source import FrameSource
from tests.inference.stub_prediction import BrightnessScorer, predict_directory
from tests.synthetic_media import create_texture, save_image, save_video

TIMEOUT_SECONDS = 60


@pytest.fixture
def input_directory(tmp_path, monkeypatch):
    """Return three batches of images, of which only the last image is white."""
    monkeypatch.setattr(batch, "CPU_COUNT", 2)
    for index in range(47):
        save_image(tmp_path / f"in/{index:02}.png", create_texture(index, (32, 32)))
    return save_image(tmp_path / "in/47.png", np.full((32, 32, 3), 255, np.uint8)).parent


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("stage", ["read_image", "write_image"])
def test_files_are_decoded_and_written_while_the_network_runs(tmp_path, input_directory, monkeypatch, stage):
    is_network_busy, has_stage_run = multiprocessing.Event(), multiprocessing.Event()
    run_stage, call_count = getattr(batch, stage), 0

    def run_stage_during_network(path, *args, **kwargs):
        if stage == "write_image" or path.name == "20.png":
            assert is_network_busy.wait(TIMEOUT_SECONDS)
            has_stage_run.set()
        return run_stage(path, *args, **kwargs)

    def wait_for_stage(images):
        nonlocal call_count
        call_count += 1
        if call_count == (2 if stage == "write_image" else 1):  # writing needs one scored batch
            is_network_busy.set()
            assert has_stage_run.wait(TIMEOUT_SECONDS)

    monkeypatch.setattr(batch, stage, run_stage_during_network)
    outputs = predict_directory(Detector(BrightnessScorer(wait_for_stage)), input_directory, tmp_path / "out")
    assert has_stage_run.is_set() and len(outputs) == 1 + 48


def test_faces_of_a_video_are_detected_while_the_network_runs(monkeypatch):
    is_network_busy, is_last_frame_cropped = threading.Event(), threading.Event()
    crop_faces, frames = FaceCropper.crop_faces, [np.full((32, 32, 3), index, np.uint8) for index in range(32)]

    def crop_faces_during_network(self, clip, **options):
        if clip[0].max() == 31:
            assert is_network_busy.wait(TIMEOUT_SECONDS)
            is_last_frame_cropped.set()
        return crop_faces(self, clip, **options)

    def wait_for_last_frame(images):
        is_network_busy.set()
        assert is_last_frame_cropped.wait(TIMEOUT_SECONDS)

    monkeypatch.setattr(FaceCropper, "crop_faces", crop_faces_during_network)
    detector = Detector(BrightnessScorer(wait_for_last_frame))
    assert len(detector.search_video(FrameSource.from_images(frames, 25), 32, thread_count=1).faces) == 32


def test_two_devices_score_concurrently(tmp_path, input_directory):
    is_busy = threading.Event(), threading.Event()

    def create_scorer(index):
        def wait_for_other_device(images):
            is_busy[index].set()
            assert is_busy[1 - index].wait(TIMEOUT_SECONDS)

        return BrightnessScorer(wait_for_other_device)

    actual = predict_directory(Detector(create_scorer(0), replicas=[create_scorer(1)]), input_directory, tmp_path / "a")
    assert actual == predict_directory(Detector(BrightnessScorer()), input_directory, tmp_path / "b")


@pytest.mark.parametrize("core_count", [2, 12])
def test_output_equals_that_of_one_core(tmp_path, input_directory, monkeypatch, core_count):
    save_video(input_directory / "20.mp4", [create_texture(seed, (32, 32)) for seed in range(40)])
    outputs = []
    for count in (1, core_count):
        monkeypatch.setattr(batch, "CPU_COUNT", count)
        outputs.append(predict_directory(Detector(BrightnessScorer()), input_directory, tmp_path / f"out{count}"))
    assert outputs[0] == outputs[1]


def test_killed_job_leaves_no_process_and_resumes_with_the_same_output(tmp_path, input_directory):
    records_path, detector = tmp_path / "killed/predictions.jsonl", Detector(BrightnessScorer())
    command = [sys.executable, "-m", "tests.inference.stub_prediction", input_directory, records_path.parent]
    with subprocess.Popen(command, cwd=forgery.HOME) as job:
        try:
            wait_until(lambda: records_path.exists() and records_path.read_text().count("\n") >= 16)
            workers = psutil.Process(job.pid).children(recursive=True)
        finally:
            job.kill()

    def is_running(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    wait_until(lambda: not any(map(is_running, workers)))
    assert len(workers) == 2
    resumed = predict_directory(detector, input_directory, records_path.parent)
    expected = predict_directory(detector, input_directory, tmp_path / "whole")
    assert {name: content for name, content in resumed.items() if not name.startswith(".partial")} == expected
