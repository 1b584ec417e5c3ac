import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import forgery
from forgery.adaptation.adapt import adapt_metadata
from forgery.adaptation.calibrate import calibrate_metadata
from forgery.errors import UserError
from tests.adaptation.scored_examples import (
    KNOWN_TYPE,
    NEW_TYPE,
    compute_final_scores,
    create_metadata,
    create_scored_files,
    sample_features,
)
from tests.detection.by_colour import tint_faces
from tests.helpers import FACE_BOX, TRUST_TESTS, run_cli, save_tinted_faces
from tests.synthetic_media import create_scene, save_image


def test_repeated_adaptation_learns_new_fake_types_and_keeps_earlier_ones(calibrated_checkpoint, tmp_path, capsys):
    def run_adaptation(run, name, first_seed, **tint):
        fakes = save_tinted_faces(tmp_path / name / "fake", range(first_seed + 20, first_seed + 40), **tint)
        assert (
            run_cli("adapt", run, "--real", reals, "--fake", fakes, "--out", tmp_path / name / "run", *TRUST_TESTS) == 0
        )
        return json.loads((tmp_path / name / "run/adaptation.json").read_text())

    def count_fake_verdicts(run):
        images = [tint_faces(create_scene(FACE_BOX, seed=seed), **tint) for tint in tints for seed in range(900, 910)]
        file_verdicts = [result.verdict for result in forgery.load_detector(run, trust="tests")(images)]
        return [file_verdicts[start : start + 10].count("fake") for start in range(0, 40, 10)]

    reals = save_tinted_faces(tmp_path / "real", range(100, 120))  # both adaptations use these
    tints = [{}, {"red": 40}, {"green": 20}, {"red": -20}]
    metrics = run_adaptation(calibrated_checkpoint, "green", 100, green=20)
    assert metrics["before"]["auc"] < 0.75 < 0.95 < metrics["after"]["auc"] and "Before: AUC" in capsys.readouterr().out
    false_alarm_count, *detection_counts, _ = count_fake_verdicts(tmp_path / "green/run")
    assert (
        count_fake_verdicts(calibrated_checkpoint) == [0, 10, 0, 0]
        and detection_counts == [10, 10]
        and false_alarm_count <= 1
    )  # false_alarm_rate is 5%
    run_adaptation(tmp_path / "green/run", "dull", 200, red=-20)
    assert run_cli("export", tmp_path / "dull/run", "--out", tmp_path / "a.onnx", *TRUST_TESTS) == 0
    assert (
        count_fake_verdicts(tmp_path / "dull/run")
        == count_fake_verdicts(tmp_path / "a.onnx")
        == [false_alarm_count, 10, 10, 10]
    )


def test_only_files_that_fitted_a_weight_are_excluded(calibrated_checkpoint, tmp_path, capsys):
    reals = save_tinted_faces(tmp_path / "real", range(100, 120))
    fakes = save_tinted_faces(tmp_path / "fake", range(100, 120), green=20)  # the same identities
    assert run_cli("calibrate", calibrated_checkpoint, reals, "--out", tmp_path / "a", *TRUST_TESTS) == 0
    assert (
        run_cli("adapt", tmp_path / "a", "--real", reals, "--fake", fakes, "--out", tmp_path / "b", *TRUST_TESTS) == 0
    )
    assert "Excluded" not in capsys.readouterr().out
    assert run_cli("calibrate", tmp_path / "b", reals, "--out", tmp_path / "c", *TRUST_TESTS) == 2
    assert "Excluded 20 files: the model was trained" in capsys.readouterr().err


def draw_examples(metadata, seed, real_mean=0, fake_mean=NEW_TYPE, real_count=20):
    rng = np.random.default_rng(seed)
    return create_scored_files(
        metadata, sample_features(rng, real_count, real_mean), sample_features(rng, 20, fake_mean)
    )


@pytest.fixture
def skip_bootstrap(monkeypatch):
    """Replace the bootstrap, which dominates the run time, with an interval that passes the AUC check."""
    monkeypatch.setattr("forgery.adaptation.adapt.compute_detection_metrics", lambda *_: {"auc_interval": [1, 1]})


def test_calibration_and_adaptation_keep_false_alarm_rate(skip_bootstrap):
    metadata, rng, rates = create_metadata(slope=50), np.random.default_rng(999), []
    held_out = sample_features(rng, 2000), sample_features(rng, 200, NEW_TYPE)
    for seed in range(1, 41):
        examples = draw_examples(metadata, seed)
        calibrated, _ = calibrate_metadata(metadata, examples.filter_rows(examples.manifest.label == 0), 0.05)
        adapted = adapt_metadata(calibrated, examples).metadata
        threshold = adapted.calibration.threshold
        rates.append([np.mean(compute_final_scores(adapted, features) > threshold) for features in held_out])
    false_alarm_rate, detection_rate = np.mean(rates, axis=0)
    assert false_alarm_rate == pytest.approx(0.05, abs=0.02) and detection_rate > 0.9


def test_adaptation_preserves_auc_of_known_fake_type():
    metadata, rng = create_metadata(), np.random.default_rng(999)
    features = np.r_[sample_features(rng, 2000), sample_features(rng, 2000, KNOWN_TYPE)]
    before, after = (
        roc_auc_score(np.arange(4000) >= 2000, compute_final_scores(stage, features))
        for stage in (metadata, adapt_metadata(metadata, draw_examples(metadata, 1)).metadata)
    )
    assert before - after < 0.02


def test_adaptation_to_distant_fakes_tolerates_reals_of_a_more_varied_source(skip_bootstrap):
    metadata, rng = create_metadata(), np.random.default_rng(999)
    adapted = adapt_metadata(metadata, draw_examples(metadata, 1, fake_mean=3 * NEW_TYPE)).metadata
    varied_reals = sample_features(rng, 2000) * np.where(KNOWN_TYPE, 1, 3)
    false_alarm_rate, detection_rate = (
        np.mean(compute_final_scores(adapted, features) > adapted.calibration.threshold)
        for features in (varied_reals, sample_features(rng, 200, 3 * NEW_TYPE))
    )
    assert false_alarm_rate < 0.05 and detection_rate > 0.98


def test_adaptation_rejects_indistinguishable_classes():
    metadata = create_metadata()
    with pytest.raises(UserError, match="no better than chance"):
        adapt_metadata(metadata, draw_examples(metadata, 1, fake_mean=0))


@pytest.mark.parametrize(("fake_type", "message"), [(KNOWN_TYPE, "classified as fake"), (NEW_TYPE, "chance")])
def test_adaptation_rejects_exchanged_classes(fake_type, message):
    metadata = create_metadata()
    with pytest.raises(UserError, match=f"{message}.* not exchanged"):
        adapt_metadata(metadata, draw_examples(metadata, 1, real_mean=fake_type, fake_mean=0))


def test_adaptation_states_only_a_rate_that_its_reals_can_measure():
    metadata = create_metadata(false_alarm_rate=0.02)
    adaptation = adapt_metadata(metadata, draw_examples(metadata, 1))
    assert adaptation.metadata.calibration.false_alarm_rate == 0.05 and "needs 49" in adaptation.notes[0]
    assert adaptation.metadata.calibration.threshold >= metadata.calibration.threshold


@pytest.mark.parametrize(("real_count", "rate", "message"), [(12, None, "Add 7 more"), (20, 0.02, "Add 29 more")])
def test_adaptation_rejects_too_few_reals_for_rate(real_count, rate, message):
    metadata = create_metadata()
    with pytest.raises(UserError, match=message):
        adapt_metadata(metadata, draw_examples(metadata, 1, real_count=real_count), false_alarm_rate=rate)


@pytest.mark.parametrize(
    ("suffix", "size", "message"), [(".jpg", (160, 96), "file format alone"), (".png", (200, 96), "image size alone")]
)
def test_adaptation_rejects_shortcut_feature(calibrated_checkpoint, tmp_path, capsys, suffix, size, message):
    reals = save_tinted_faces(tmp_path / "a", range(100, 120))
    for seed in range(120, 140):
        save_image(tmp_path / f"b/{seed}{suffix}", create_scene(FACE_BOX, seed=seed, size=size))
    assert (
        run_cli(
            "adapt",
            calibrated_checkpoint,
            "--real",
            reals,
            "--fake",
            tmp_path / "b",
            "--out",
            tmp_path / "run",
            *TRUST_TESTS,
        )
        == 2
    )
    assert message in capsys.readouterr().err and not (tmp_path / "run/checkpoints").exists()
