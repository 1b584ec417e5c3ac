"""Runs stored by earlier releases, trained for four steps on the sample. Migrate them; never regenerate them."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import forgery
from forgery.checkpoints.migrations import migrate_metadata_from_version_1
from forgery.detection.checkpoint import load_network
from forgery.faces.crop import CropConfig
from forgery.faces.morphable import Pose
from forgery.formats import FORMAT_VERSION
from forgery.generation.inference.pipeline import Motion, Pipeline
from forgery.runs.config_migrations import migrate_config
from tests.helpers import SMALL_JOB, run_cli, run_hydra_cli, run_training
from tests.synthetic_media import create_scene, create_texture

VERSION_1 = Path(__file__).parent / "version1"
VERSION_2 = VERSION_1.with_name("version2")
VERSION_3 = VERSION_1.with_name("version3")
all_versions = pytest.mark.parametrize(
    "version_directory", [VERSION_1, VERSION_2, VERSION_3], ids=["0.1.0", "0.2.0", "0.3.0"]
)


def compute_outputs(version_directory):
    with torch.no_grad():
        output = load_network(version_directory / "detector")[1](torch.from_numpy(create_texture(0, (32, 32))[None]))
    pipeline = Pipeline(version_directory)
    model = pipeline.reconstructor.model
    landmarks = Pose(1.2, np.array([16, 16])).project_points(model.mean[model.landmarks68])[:, :2]
    source, target = pipeline.reconstructor([create_texture(seed, (32, 32)) for seed in (1, 2)], [landmarks, landmarks])
    forged_crops = (
        pipeline.swap_face(source, target),
        *pipeline.reenact_faces([source], [Motion(source.parameters.replace_angles(yaw=10))]),
    )
    colours = np.ravel([crop.image[12:20, 12:20].mean(axis=(0, 1)) for crop in forged_crops])
    return [*output.logits[0].tolist(), *output.map.ravel().tolist(), *colours.tolist()]


@all_versions
def test_checkpoints_reproduce_stored_outputs(version_directory):
    assert compute_outputs(version_directory) == pytest.approx(
        json.loads((version_directory / "outputs.json").read_text()), abs=2e-3
    )


@all_versions
def test_detector_run_report_is_regenerated(tmp_path, version_directory):
    run = shutil.copytree(version_directory / "detector", tmp_path / "run")
    assert run_cli("report", run / "checkpoints/best.ckpt") == 0 and "test_vit" in (run / "report.html").read_text()
    assert 'class="note">sample: This is a rendered sample' in (run / "report.html").read_text()


@all_versions
def test_detector_run_resumes(tmp_path, version_directory):
    run = shutil.copytree(version_directory / "detector", tmp_path / "run")
    history = json.loads((run / "metrics.json").read_text())["history"]
    (run / "metrics.json").unlink()
    assert run_training(run, f"resume={run}")["history"] == history


def test_version_1_adain_migrates_to_instance_adain():
    metadata = torch.load(VERSION_1 / "vfrn/checkpoints/best.ckpt", weights_only=True)["forgery"]
    config = yaml.safe_load((VERSION_1 / "vfrn/config.yaml").read_text())
    metadata["network"]["norm"] = config["task"]["norm"] = "adain"
    assert migrate_metadata_from_version_1(metadata)["network"]["norm"] == "instance_adain"
    assert migrate_config(config, 1)["task"]["norm"] == "instance_adain"


def test_newer_format_version_is_rejected(tmp_path, capsys):
    run = shutil.copytree(VERSION_1 / "detector", tmp_path / "run")
    (run / "run.json").write_text(json.dumps({"format": FORMAT_VERSION + 1}))
    assert run_cli("report", run) == 2 and f"format version {FORMAT_VERSION + 1}" in capsys.readouterr().err


def test_sweep_reuses_version_1_run_with_equal_settings(tmp_path):
    shutil.copytree(VERSION_1 / "detector", tmp_path / "middle")
    model = "backbone=timm backbone.model=test_vit backbone.weights=random backbone.tune=norms backbone.depth=1"
    overrides = f"{model} backbone.readout=1 placement=middle +placement.module=blocks.0 map_loss=balanced"
    overrides += " model.normalise_tokens=false"
    size_overrides = "budget=quick data.people=12 crop.size=32 train.steps=4 train.val_every=2"
    result = run_hydra_cli(
        "--config-name", "placement", f"hydra.sweep.dir={tmp_path}", *overrides.split(), *size_overrides.split()
    )
    assert "already finished" in result.stdout and run_cli("report", tmp_path) == 0


@all_versions
def test_checkpoint_reproduces_stored_scores(tmp_path, version_directory):
    run = version_directory / "detector"
    test_run = forgery.train(["data.people=12", "logger=none", "stage=test", f"checkpoint={run}"], tmp_path / "test")
    assert test_run.scores.score.tolist() == pytest.approx(forgery.Run(run).scores.score.tolist(), abs=1e-4)


@all_versions
def test_checkpoint_is_fine_tuned(tmp_path, version_directory):
    assert (
        "test_vit"
        in run_training(tmp_path, *SMALL_JOB, f"init_from={version_directory / 'detector'}")["about"]["model"]
    )


@all_versions
def test_checkpoint_gains_structured_provenance(version_directory):
    metadata = load_network(version_directory / "detector")[0]
    assert metadata.training_datasets == ["sample"]
    assert metadata.has_random_initial_weights and not metadata.has_unknown_training_data


@pytest.mark.parametrize("version_directory", [VERSION_2, VERSION_3], ids=["0.2.0", "0.3.0"])
@pytest.mark.parametrize("task", ["vfrn", "abm", "blender"])
def test_generator_run_reports_and_resumes(tmp_path, task, version_directory):
    run = shutil.copytree(version_directory / task, tmp_path / "run")
    metric = "face_l1" if task == "abm" else "l1"
    expected = forgery.Run(run).metrics["test"][metric]
    assert run_cli("report", run) == 0
    (run / "metrics.json").unlink()
    assert run_training(run, f"resume={run}")["test"][metric] == pytest.approx(expected, abs=1e-3)


def test_version_2_onnx_matches_checkpoint(square_faces):
    run, exported = (forgery.load_detector(VERSION_2 / name) for name in ("detector", "detector.onnx"))
    checkpoint_result, onnx_result = (detector(create_scene((5, 10, 72))) for detector in (run, exported))
    assert (
        checkpoint_result.score == pytest.approx(onnx_result.score, abs=1e-4)
        and checkpoint_result.flags == onnx_result.flags
    )


@pytest.mark.parametrize("name", ["detector", "detector.onnx"])
def test_version_2_flags_greyscale_as_out_of_distribution(square_faces, name):
    detector = forgery.load_detector(VERSION_2 / name)
    assert "unfamiliar" in detector(create_scene((5, 10, 72)).mean(axis=2).astype("uint8")).flags


def test_version_2_has_no_measured_real_threshold():
    calibration = load_network(VERSION_2 / "detector")[0].calibration
    assert replace(calibration, threshold=0.9).effective_real_threshold == 0


def test_runs_of_two_releases_are_compared_by_content(tmp_path):
    assert run_cli("compare", VERSION_1 / "detector", VERSION_2 / "detector", "--out", tmp_path) == 0
    assert json.loads((tmp_path / "comparison.json").read_text())["faces"] == len(
        forgery.Run(VERSION_1 / "detector").scores
    )


def test_crop_cache_key_is_unchanged():
    assert CropConfig(208, 0.95, "tddfa", "upright_box").cache_key == (
        "CropRecipe(size=208, margin=0.95, landmarks='tddfa', around='upright_box')"
    )


def test_version_1_config_omits_later_method_changes():
    config = yaml.safe_load((VERSION_1 / "detector/config.yaml").read_text())
    config["supervision"]["loss"] = "paper"
    migrated_config = migrate_config(config, 1)
    assert "warm_up" not in migrated_config["map_loss"] and "normalise_tokens" not in migrated_config["model"]
    assert migrated_config["protocol"] == "before_0.3"


@pytest.mark.parametrize("name", ["detector", "detector.onnx", "adapted", "sweep/middle"])
def test_version_3_predicts_the_stored_scores(square_faces, name):
    expected = json.loads((VERSION_3 / "predictions.json").read_text())[name]
    detector = forgery.load_detector(VERSION_3 / name)
    assert [detector(create_scene((5, 10, 72), seed=seed)).score for seed in range(3)] == pytest.approx(
        expected, abs=1e-4
    )


def test_version_3_sweep_reproduces_stored_table(tmp_path):
    sweep = shutil.copytree(VERSION_3 / "sweep", tmp_path / "sweep")
    (sweep / "table.csv").unlink()
    assert run_cli("report", sweep) == 0
    assert (sweep / "table.csv").read_text() == (VERSION_3 / "sweep/table.csv").read_text()


def test_version_3_sweep_skips_finished_job(tmp_path):
    sweep = shutil.copytree(VERSION_3 / "sweep", tmp_path / "sweep")
    # The data fingerprint includes absolute paths, and FORGERY_CACHE differs from the one that the sweep ran with.
    origin = json.loads((sweep / "middle/run.json").read_text())
    (sweep / "middle/run.json").write_text(json.dumps(origin | {"data": None}))
    overrides = yaml.safe_load((sweep / "multirun.yaml").read_text())["hydra"]["overrides"]["task"]
    result = run_hydra_cli("--config-name", "placement", f"hydra.sweep.dir={sweep}", *overrides, "changed_code=keep")
    assert result.returncode == 0 and "middle: already finished" in result.stdout
