import shutil

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import forgery
from forgery.data.splits.training_fingerprints import (
    TrainingFingerprints,
    drop_cross_split_forgeries,
    format_forged_suffix,
    select_unseen_test_rows,
)
from forgery.detection.checkpoint import load_detector_checkpoint
from forgery.storage.files import compute_content_digest
from tests.data.dataset_trees import create_identity_images
from tests.data.manifests import create_dataset
from tests.helpers import SMALL_JOB, TINY_DETECTOR, run_cli, run_training
from tests.synthetic_media import create_scene, save_image

DIRECTORY_DETECTOR = [*TINY_DETECTOR[1:], "data=folder"]


def create_fingerprints(*digests):
    return TrainingFingerprints(np.array(digests), np.zeros((0, 32), np.uint8), None)


def read_test_identities(run):
    return set(forgery.Run(run).scores.name.str.extract(r"_(\d+)")[0].astype(int))


@pytest.mark.parametrize(("scope", "expected_identities"), [(1, ["1"]), (2, ["0", "1"])])
def test_recompressed_video_is_seen_only_within_its_scope(scope, expected_identities):
    fingerprints = TrainingFingerprints.from_manifest(create_dataset([0], video="c23/0.mp4").manifest)
    data = create_dataset([0, 1], video=["c40/0.mp4", "c40/1.mp4"], digest=[7, 8], scope=scope)
    assert select_unseen_test_rows(data, fingerprints).manifest.person.tolist() == expected_identities


@pytest.fixture
def forged_data():
    forged_names = [f"0{format_forged_suffix(*digests)}" for digests in [(-5, 6), (7, 6), (6, 7)]]
    return create_dataset(
        range(6),
        name=["a.jpg", "b-from-home.png", "c.jpg", *forged_names],
        digest=[-5, 6, 7, 10, 11, 12],
        split=["train", "train", "test", "train", "train", "train"],
    )


def test_forgery_with_original_in_another_split_is_dropped(forged_data):
    assert drop_cross_split_forgeries(forged_data).manifest.digest.tolist() == [-5, 6, 7, 10]


def test_originals_of_training_forgery_are_seen(forged_data):
    fingerprints = TrainingFingerprints.from_manifest(forged_data.manifest[3:4])
    originals = forged_data.filter_rows(np.arange(6) < 3)
    assert select_unseen_test_rows(originals, fingerprints).manifest.digest.tolist() == [7]


def test_seen_files_and_identities_are_excluded_from_test():
    data = select_unseen_test_rows(create_dataset([0, 0, 1, 1]), create_fingerprints(0))
    assert data.manifest.digest.tolist() == [2, 3]


def test_seen_identity_in_predefined_test_split_is_kept_with_warning():
    data = select_unseen_test_rows(create_dataset([0, 0, 1, 1], split="test"), create_fingerprints(0))
    assert data.manifest.digest.tolist() == [1, 2, 3]
    assert data.caveats[0].text.startswith("d: leakage: the test split has 1 face ")


def test_missing_test_split_is_noted():
    data = select_unseen_test_rows(create_dataset([0, 0, 1, 1]), create_fingerprints(9))
    assert "all unseen faces are scored: 4 faces" in data.notes[0]


def test_scored_face_count_omits_unmatchable_faces():
    data = create_dataset(range(7), label=0, identity=-1, is_matchable=[True] * 6 + [False])
    data = select_unseen_test_rows(data, create_fingerprints(0))
    assert len(data.manifest) == 5 and "all unseen faces are scored: 5 faces" in data.notes[-1]


@pytest.fixture
def parent_run(tmp_path, square_faces, monkeypatch):
    monkeypatch.setenv("FORGERY_CACHE", str(tmp_path / "cache"))
    root = create_identity_images(tmp_path / "first", range(60), 5)
    overrides = [f"data.root={root}", "split.val=0.3", "detector.false_alarm_rate=0.25"]
    run_training(tmp_path / "parent", *DIRECTORY_DETECTOR, *overrides)
    return tmp_path / "parent"


def test_seen_identities_are_excluded_in_later_runs_while_embeddings_are_cached(tmp_path, parent_run):
    root = create_identity_images(tmp_path / "second", range(70), 80)
    unseen_identities = read_test_identities(parent_run) | set(range(60, 70))
    test_overrides = [*DIRECTORY_DETECTOR, f"data.root={root}", "stage=test", f"checkpoint={parent_run}"]
    notes = run_training(tmp_path / "test", *test_overrides)["notes"]
    assert read_test_identities(tmp_path / "test") == unseen_identities
    assert not any("cache" in note for note in notes)

    overrides = ["data=folder", f"data.root={root}", f"init_from={parent_run}", "split.test=0.6"]
    run_training(tmp_path / "tuned", *SMALL_JOB[1:], *overrides)
    assert read_test_identities(tmp_path / "tuned") <= unseen_identities

    shutil.rmtree(tmp_path / "cache/embeddings")
    notes = run_training(tmp_path / "later", *test_overrides)["notes"]
    assert any(f"checked against 0 of the {70 - len(unseen_identities)} faces" in note for note in notes)


def test_fine_tuning_excludes_parent_training_faces_from_evaluation(tmp_path, parent_run):
    root = create_identity_images(tmp_path / "first", range(90), 5)
    overrides = ["data=folder", f"data.root={root}", "split.seed=1", "split.val=0.4", "scheduler=one_cycle"]
    parent_metadata = load_detector_checkpoint(parent_run)[0]
    metrics = run_training(tmp_path / "tuned", *SMALL_JOB[1:], *overrides, f"init_from={parent_run}")
    metadata = load_detector_checkpoint(tmp_path / "tuned")[0]
    train_digests = set(parent_metadata.seen.tolist()) - set(parent_metadata.validated_on.tolist())
    assert len(metadata.validated_on) and not train_digests & set(metadata.validated_on.tolist())
    assert metadata.calibration.false_alarm_rate == 0.25 and metadata.calibration.threshold
    assert metrics["history"][0]["step"] == 0 and "val/auc" in metrics["history"][0]
    assert (tmp_path / "tuned/config.yaml").read_text().count(f"max_lr: {parent_metadata.lr}") == 1
    scores = forgery.Run(tmp_path / "tuned").scores
    parent_detector = forgery.load_detector(parent_run)
    parent_scores = [parent_detector(tmp_path / "first" / name).score for name in scores.name]
    assert metrics["parent"]["first"]["auc"] == pytest.approx(roc_auc_score(scores.label, parent_scores))


def test_calibration_excludes_training_images_and_identities(tmp_path, parent_run, capsys):
    metadata = load_detector_checkpoint(parent_run)[0]
    train_digests = set(metadata.seen.tolist()) - set(metadata.validated_on.tolist())
    train_paths = [
        path for path in (tmp_path / "first/real").iterdir() if compute_content_digest(path) in train_digests
    ]
    for identity in (int(path.stem[2:]) for path in train_paths):
        save_image(tmp_path / f"inputs/copy{identity}.jpg", create_scene((5, 10, 72), seed=identity))
        save_image(tmp_path / f"inputs/view{identity}.png", create_scene((80, 10, 72), seed=identity))
    create_identity_images(tmp_path / "inputs", range(100, 120, 2), 5)
    assert run_cli("calibrate", parent_run, tmp_path / "inputs", "--out", tmp_path / "out") == 0
    output = capsys.readouterr().out
    assert f"Excluded {2 * len(train_paths)} files: the model was trained" in output
    assert "10 real images" in output
