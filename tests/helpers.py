"""Overrides for small jobs, and functions that run them and read their outputs."""

import json
import subprocess
import sys

import torch

import forgery
from forgery.cli import main
from forgery.config import compose
from forgery.detection.checkpoint import load_detector_checkpoint, save_detector_checkpoint
from forgery.faces.crop import CropConfig
from tests.detection.by_colour import tint_faces
from tests.synthetic_media import create_scene, create_texture, save_image

SMALL_JOB = ["data.people=12", "crop.size=48", "train.steps=4", "train.val_every=2", "logger=none", "strategy=cpu"]
SMALL_JOB += ["strategy.precision=32-true"]  # so that results do not depend on the CPU
TINY_DETECTOR = [*SMALL_JOB, "backbone=custom"]
TINY_GENERATOR = [*SMALL_JOB, "generator.width=4", "generator.perceptual_layers=0", "generator.batch=2"]
PRECROPPED_CONFIG = CropConfig(32, landmarks="none")
TRUST_TESTS = "--trust", "tests"
FACE_BOX = 5, 10, 72  # x, y and size of a square face in `create_scene`


def compose_config(*overrides, name="config"):
    return compose.compose_config(overrides, name=name)


def run_training(output_directory, *overrides, config_dir=None):
    """Run a job in this process, and return the content of metrics.json, or None if the job writes none."""
    forgery.train(overrides, output_directory, config_dir)
    return read_metrics(output_directory) if (output_directory / "metrics.json").exists() else None


def read_metrics(output_directory):
    return json.loads((output_directory / "metrics.json").read_text())


def build_hydra_command(*arguments):
    return [sys.executable, "-m", "forgery.run", *map(str, arguments)]


def run_hydra_cli(*arguments, **options):
    return subprocess.run(build_hydra_command(*arguments), capture_output=True, text=True, timeout=400, **options)


def run_cli(*arguments):
    """Run `forgery ARGUMENTS` in this process, and return its exit code."""
    original_argv, sys.argv = sys.argv, ["forgery", *map(str, arguments)]
    try:
        main()
    except SystemExit as system_exit:
        return system_exit.code
    finally:
        sys.argv = original_argv


def copy_checkpoint_with_metadata(run, output_directory, **changes):
    """Copy the detector checkpoint of `run` with `changes` applied to its metadata, and return the new path."""
    metadata, weights = load_detector_checkpoint(run)
    save_detector_checkpoint(metadata.model_copy(update=changes), weights, output_directory / "edited.ckpt")
    return output_directory / "edited.ckpt"


def load_weights(run, name="last"):
    return torch.load(run / f"checkpoints/{name}.ckpt", weights_only=True)["state_dict"]


def read_predictions(output_directory):
    return [json.loads(line) for line in (output_directory / "predictions.jsonl").read_text().splitlines()]


def save_tinted_faces(directory, seeds, **tint):
    """Save one square face per seed in `directory`, and return `directory`."""
    for seed in seeds:
        save_image(directory / f"{seed}.png", tint_faces(create_scene(FACE_BOX, seed=seed), **tint))
    return directory


def save_textures(root, image_count, class_names=("real", "fake")):
    """Save a dataset of `image_count` textures in `root`, and return the overrides that train a detector on it."""
    for index in range(image_count):
        save_image(root / class_names[index % len(class_names)] / f"{index}.png", create_texture(index))
    return [*TINY_DETECTOR[1:], "data=folder", f"data.root={root}", "landmarks=none"]
