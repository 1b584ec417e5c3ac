"""Tests of `forgery serve` as a process."""

import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from playwright.sync_api import expect

from forgery.detection.calibration import Calibration
from forgery.media.images import read_image
from tests.helpers import TINY_DETECTOR, copy_checkpoint_with_metadata, read_metrics, run_training
from tests.synthetic_media import create_texture, save_image, save_video

# Runs the CLI, and logs each socket call to the file named by the CONNECTIONS environment variable.
AUDITED_CLI_SCRIPT = """
import os, sys
def log_socket_event(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        with open(os.environ["CONNECTIONS"], "a") as file:
            print(event, arguments, file=file)
sys.addaudithook(log_socket_event)
from forgery.cli import main
main()
"""


@contextmanager
def start_viewer(run, directory, **variables):
    (directory / "temporary").mkdir()
    variables |= {"TMPDIR": str(directory / "temporary"), "CONNECTIONS": str(directory / "connections")}
    arguments = [sys.executable, "-c", AUDITED_CLI_SCRIPT, "serve", run, "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(arguments, env=os.environ | variables, **pipes) as server:
        try:
            matches = (re.search(r"(?<=Open )http://\S+", line) for line in server.stdout)
            yield next(filter(None, matches))[0], server
        finally:
            server.kill()


@pytest.fixture(scope="module")
def trained_run(tmp_path_factory):
    """Return a run with landmarks=none, which treats each image as a crop and so needs no model file."""
    run_directory = tmp_path_factory.mktemp("viewer_run")
    run_training(run_directory, *TINY_DETECTOR, "landmarks=none", "data.people=30", "detector.false_alarm_rate=0.5")
    return run_directory


def test_run_is_served_offline_and_sigint_during_a_job_deletes_uploads(tmp_path, trained_run, page):
    metrics = read_metrics(trained_run)["test"]
    real_count, swap_count = metrics["n_real"], metrics["by_kind"]["identity_swap"]["n_fake"]
    long_video = save_video(tmp_path / "long.mp4", [create_texture(0)] * 3000, rate=1)
    with start_viewer(trained_run, tmp_path) as (url, server):
        page.goto(url)
        page.get_by_role("button", name="Test faces").click()
        page.get_by_label("Threshold").fill("0")
        page.get_by_label("Fake type").select_option("identity_swap")
        expect(page.locator("#counts")).to_have_text(re.compile(f"called fake: {real_count};.*caught: {swap_count}$"))
        page.locator("input[type=file]").set_input_files(long_video)
        expect(page.locator(".file")).to_contain_text("checking frame")
        server.send_signal(signal.SIGINT)
        assert server.communicate(timeout=15)[0] == "" and server.returncode == 0
    assert not list((tmp_path / "temporary").glob("forgery-viewer-*")) and not (tmp_path / "connections").exists()


@pytest.mark.real_data
def test_viewer_fetches_models_at_startup_and_makes_no_later_connection(
    tmp_path, real_data_directory, detector_run, page
):
    portraits = [
        read_image(path) for path in sorted((real_data_directory / "data/london/neutral_front").glob("*.jpg"))[:6]
    ]
    shifted_portraits = [np.roll(portrait, 10 * (index % 2), axis=0) for index, portrait in enumerate(portraits)]
    group_image = save_image(
        tmp_path / "group.jpg", np.vstack([np.hstack(shifted_portraits[:3]), np.hstack(shifted_portraits[3:])])
    )
    partly_faceless_video = save_video(tmp_path / "late.mp4", [portraits[0]] * 20 + [portraits[0] * 0] * 80)
    run = copy_checkpoint_with_metadata(
        detector_run, tmp_path, calibration=Calibration(1, 0, 0.05, 0.8), out_of_distribution=None
    )
    asset_server = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=real_data_directory / "assets")
    )
    threading.Thread(target=asset_server.serve_forever, daemon=True).start()
    variables = {
        "FORGERY_ASSETS": f"http://127.0.0.1:{asset_server.server_port}",
        "FORGERY_CACHE": str(tmp_path / "cache"),
    }
    with asset_server, start_viewer(run, tmp_path, **variables, NO_PROXY="127.0.0.1", no_proxy="127.0.0.1") as (url, _):
        asset_server.shutdown()
        startup_connections = (tmp_path / "connections").read_text()
        assert (
            str(asset_server.server_port) in startup_connections
            and len(list((tmp_path / "cache/models").iterdir())) == 2
        )
        page.goto(url)
        page.locator("input[type=file]").set_input_files([group_image, partly_faceless_video])
        annotations = page.locator(".file", has_text="group.jpg").locator(".annotation")
        expect(annotations).to_have_text(list("123456"))
        boxes = [annotation.bounding_box() for annotation in annotations.all()]
        assert boxes[0]["x"] < boxes[1]["x"] < boxes[2]["x"] and boxes[3]["y"] > boxes[2]["y"] + boxes[2]["height"]
        video_entry = page.locator(".file", has_text="late.mp4")
        expect(video_entry).to_contain_text("25 of the 32 frames that were checked show no face")
        expect(video_entry.locator(".timeline")).to_contain_text("10.0 s")
        assert (tmp_path / "connections").read_text() == startup_connections
