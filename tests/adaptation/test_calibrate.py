from dataclasses import replace

import numpy as np
import pytest

import forgery
from forgery.adaptation.calibrate import calibrate_metadata
from forgery.inference.decisions import DecisionRule
from forgery.inference.prediction import Prediction
from tests.adaptation.scored_examples import create_metadata, create_scored_files, sample_features
from tests.detection.by_colour import tint_faces
from tests.helpers import FACE_BOX, SMALL_JOB, TRUST_TESTS, run_cli, run_training, save_tinted_faces
from tests.synthetic_media import create_scene, save_image


def test_calibration_fits_thresholds_and_records_its_files(external_run, tmp_path):
    assert (
        run_cli(
            "calibrate",
            external_run.path,
            tmp_path / "data",
            "--false-alarm-rate",
            0.1,
            "--out",
            tmp_path / "mine",
            *TRUST_TESTS,
        )
        == 0
    )
    detector = forgery.load_detector(tmp_path / "mine", trust="tests")
    assert detector.metadata.threshold_set_on == "12 real images or videos of 12 identities, and 13 fakes"
    assert detector.metadata.calibration.threshold < 0.5 and detector.metadata.calibration.real_threshold
    assert detector(tint_faces(create_scene(FACE_BOX, seed=99), red=40)).verdict == "fake"
    overrides = "data=folder", f"data.root={tmp_path}/data", "trust=[tests]"
    with pytest.raises(forgery.UserError, match="test split is empty"):
        run_training(tmp_path / "test", *SMALL_JOB[1:], *overrides, "stage=test", f"checkpoint={tmp_path}/mine")


def test_calibration_rejects_directory_with_ambiguous_label(external_run, tmp_path):
    save_tinted_faces(tmp_path / "data/ai_made", [50])
    assert run_cli("calibrate", external_run.path, tmp_path / "data", "--out", tmp_path / "other", *TRUST_TESTS) == 2


def save_noisy_faces(directory, seeds):
    for seed in seeds:
        noise = np.random.default_rng(seed).integers(-30, 30, (96, 160, 1))
        image = (create_scene((5, 10, 72), seed=seed) + noise).clip(0, 255).astype(np.uint8)
        save_image(directory / f"{seed}.png", image)
    return directory


@pytest.fixture
def calibrate_arguments(tmp_path, detector_run, square_faces):
    return "calibrate", detector_run, "--false-alarm-rate", 0.1, "--out", tmp_path / "calibrated"


def test_calibration_rejects_too_few_unique_faces(tmp_path, calibrate_arguments, capsys):
    directory = save_noisy_faces(tmp_path / "few", range(5))
    assert run_cli(*calibrate_arguments, directory, directory) == 2 and "Add 4 more" in capsys.readouterr().err


def test_calibration_fits_thresholds_to_new_domain(tmp_path, detector_run, calibrate_arguments):
    directories = save_noisy_faces(tmp_path / "few", range(5)), save_noisy_faces(tmp_path / "more", range(5, 120))
    assert run_cli(*calibrate_arguments, *directories) == 0
    held_out_paths = list(save_noisy_faces(tmp_path / "new", range(120, 240)).iterdir())
    before, after = (
        [detector(path) for path in held_out_paths]
        for detector in map(forgery.load_detector, [detector_run, tmp_path / "calibrated"])
    )
    assert all("unfamiliar" in result.flags for result in before)  # `detector_run` was trained on rendered faces only
    assert [result.score for result in before] == [result.score for result in after]
    assert sum("unfamiliar" in result.flags for result in after) <= 8
    assert 3 <= [result.verdict for result in after].count("fake") <= 24


def test_calibration_rejects_existing_output(tmp_path, calibrate_arguments):
    directory = save_noisy_faces(tmp_path / "reals", range(20))
    assert run_cli(*calibrate_arguments, directory) == 0
    assert run_cli(*calibrate_arguments, directory) == 2


def test_calibration_preserves_adapter_weights(tmp_path, square_faces):
    overrides = "backbone=timm", "backbone.model=test_vit", "backbone.weights=random", "backbone.tune=adapters"
    run_training(tmp_path / "run", *SMALL_JOB, *overrides)
    paths = [save_image(tmp_path / f"reals/{seed}.png", create_scene((5, 10, 72), seed=seed)) for seed in range(6)]
    assert run_cli("calibrate", tmp_path / "run", *paths, "--false-alarm-rate", 0.3, "--out", tmp_path / "copy") == 0
    before, after = (forgery.load_detector(tmp_path / name)(paths[0]).score for name in ("run", "copy"))
    assert before == after


@pytest.mark.parametrize(("real_count", "expected_mean"), [(20, 0), (200, 1)])
def test_real_feature_distribution_is_refitted_only_to_many_reals(real_count, expected_mean):
    metadata = create_metadata()
    data = create_scored_files(metadata, sample_features(np.random.default_rng(1), real_count, mean=1))
    calibrated, _ = calibrate_metadata(metadata, data, 0.05)
    assert float(calibrated.real_features.mean.mean()) == pytest.approx(expected_mean, abs=0.1)


def test_calibration_without_fakes_gives_no_real_verdict():
    metadata = create_metadata()
    calibration = replace(metadata.calibration, miss_rate=None, real_threshold=None)
    data = create_scored_files(metadata, sample_features(np.random.default_rng(1), 40))
    calibrated, notes = calibrate_metadata(metadata.model_copy(update={"calibration": calibration}), data, 0.05)
    rule, faces = DecisionRule(calibrated.calibration), [track[0] for track in data.manifest.observations]
    assert {rule.build_record(Prediction([face]))["verdict"] for face in faces} == {"fake", None}
    assert "No file will be called real" in notes[0]
