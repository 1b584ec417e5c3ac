"""End-to-end runs of the tutorials at a small size: their files are written and their commands are executed."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import timm

import forgery
from tests.detection.by_colour import tint_faces
from tests.helpers import SMALL_JOB, run_cli, save_tinted_faces
from tests.synthetic_media import create_scene, save_video


@pytest.fixture
def run_tutorial(tmp_path, monkeypatch, square_faces):
    def run_code_blocks(name):
        text = (forgery.HOME / "docs" / name).read_text()
        for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
            if language != "sh":
                (file := Path(block.split()[1])).parent.mkdir(parents=True, exist_ok=True)
                file.write_text(block)
                continue
            for arguments in map(shlex.split, block.splitlines()):
                if arguments[0] == "forgery":
                    assert run_cli(*arguments[1:]) == 0, arguments
                else:
                    run_hydra_arguments(arguments[3:])

    def run_hydra_arguments(arguments):
        *overrides, output_override = (argument for argument in arguments if "=" in argument)
        config_dir = arguments[arguments.index("--config-dir") + 1] if "--config-dir" in arguments else None
        forgery.train([*overrides, *SMALL_JOB[1:]], output_override.removeprefix("hydra.run.dir="), config_dir)

    create_model = timm.create_model
    monkeypatch.setattr(
        timm, "create_model", lambda name, **options: create_model(name, **options | {"pretrained": False})
    )
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    return run_code_blocks


def test_method_tutorial_writes_comparison(run_tutorial):
    save_tinted_faces(Path("faces/real"), range(30))
    save_tinted_faces(Path("faces/fake"), range(30, 60), red=40)
    run_tutorial("tutorial_method.md")
    assert [method["name"] for method in json.loads(Path("comparison/comparison.json").read_text())["methods"]] == [
        "mine",
        "baseline",
    ]


def test_video_tutorial_detects_fake(run_tutorial, detector_run):
    # A local directory named "pretrained" takes precedence over the shipped detector.
    shutil.copytree(detector_run, "pretrained", ignore=shutil.ignore_patterns("wandb"))
    cyan = {"red": -110, "green": 60}  # unlike the skin of the validation reals, which `adapt` must keep real
    save_video(Path("suspect.mp4"), [tint_faces(create_scene((5, 10, 72), seed=999), **cyan)] * 8)
    save_tinted_faces(Path("known_real"), range(25))
    save_tinted_faces(Path("examples/real"), range(30, 50))
    save_tinted_faces(Path("examples/fake"), range(50, 70), **cyan)
    run_tutorial("tutorial_video.md")
    assert json.loads(Path("third_look/predictions.jsonl").read_text())["verdict"] == "fake"
