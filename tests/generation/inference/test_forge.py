import json
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from forgery.data.readers import csv, folder, sample
from forgery.data.splits.assign import SplitConfig, assign_splits
from forgery.faces.detect import Detection
from forgery.faces.locate import FaceLocator
from forgery.faces.morphable import Pose
from forgery.generation.inference import forge
from forgery.generation.inference.forge import METHODS, assign_donor_pools
from forgery.generation.inference.pipeline import Pipeline
from forgery.media.images import read_image
from tests.data.manifests import create_dataset
from tests.helpers import run_cli, run_training


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory, model):
    """Return a directory with one renamed frame of each of 30 rendered identities, with a mocked FaceLocator.

    The generators were trained on most of the first 12 identities.
    """
    directory = tmp_path_factory.mktemp("people")
    for item in sample.read(people=30, frames=1).items.query("label == 0").itertuples():
        (directory / f"p{item.person}").mkdir()
        shutil.copy(item.path, directory / f"p{item.person}")
    detection = Detection(np.array([40, 40, 150, 150.0]), None)
    landmarks = Pose(110 / 18, np.array([95.0, 95])).project_points(model.mean[model.landmarks68])[:, :2]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FaceLocator, "detect_faces", lambda *args, **kwargs: [detection])
        patch.setattr(FaceLocator, "predict_landmarks", lambda *args, **kwargs: landmarks.copy())
        patch.setattr(FaceLocator, "compute_embeddings", lambda *args: None)
        patch.setattr(FaceLocator, "has_closed_lips", lambda *args: False)
        yield directory


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory, generators, input_directory):
    directory = tmp_path_factory.mktemp("forged")
    assert run_cli("forge", generators, input_directory, "--out", directory) == 0
    return directory


@pytest.fixture
def table(output_directory):
    return pd.read_csv(output_directory / "list.csv")


@pytest.fixture
def fakes(table):
    return table[table.label == "fake"]


def test_every_method_combines_two_identities(fakes):
    assert set(fakes.kind) == set(METHODS) and (fakes.source_person != fakes.target_person).all()


def test_donors_come_from_the_same_split(table, fakes):
    split_by_identity = dict(zip(table.person, table.split, strict=True))
    assert (fakes.donor.map(split_by_identity) == fakes.split).all()


def test_test_split_excludes_generator_training_identities(table, generators):
    unseen = {f"p{identity:03}" for identity in pd.read_csv(generators / "vfrn/scores.csv").person}
    assert all(identity in unseen or identity >= "p012" for identity in table.person[table.split == "test"])


def test_fakes_are_marked_synthetic_and_unchanged_outside_mask(output_directory, fakes):
    for fake in fakes.head(len(METHODS)).itertuples():
        is_changed = (read_image(output_directory / fake.path) != read_image(output_directory / fake.source)).any(
            axis=2
        )
        assert is_changed.any() and not is_changed[np.array(Image.open(output_directory / fake.mask)) == 0].any()
        assert b"DigitalSourceType" in Image.open(output_directory / fake.path).info["xmp"]


def test_folder_and_csv_readers_return_the_same_items(output_directory):
    listings = folder.read(str(output_directory)), csv.read(f"{output_directory}/list.csv")
    directory_items, csv_items = (listing.items.set_index("path").sort_index() for listing in listings)
    columns = ["label", "kind", "split", "mask"]
    assert directory_items[columns].equals(csv_items[columns])


def test_forged_dataset_has_no_audit_warnings(tmp_path, output_directory):
    run_training(
        tmp_path, "stage=audit", "data=csv", f"data.root={output_directory}/list.csv", "landmarks=none", "crop.size=32"
    )
    assert json.loads((tmp_path / "audit.json").read_text())["warnings"] == []


def test_resume_regenerates_only_incomplete_pairs(generators, input_directory, output_directory, fakes):
    deleted_path, retained_path = (output_directory / path for path in fakes.path.iloc[[0, -1]])
    expected_content, expected_mtime = deleted_path.read_bytes(), retained_path.stat().st_mtime_ns
    deleted_path.unlink()
    (output_directory / fakes.source.iloc[0]).unlink()
    assert run_cli("forge", generators, input_directory, "--out", output_directory) == 0
    assert deleted_path.read_bytes() == expected_content
    assert retained_path.stat().st_mtime_ns == expected_mtime


def test_workers_that_forward_the_networks_as_on_a_gpu_write_the_same_fakes(
    tmp_path, generators, input_directory, output_directory, fakes, monkeypatch
):
    def load_queued_pipeline(*args, **kwargs):
        pipeline = Pipeline(*args, **kwargs)
        pipeline.load_metadata("abm", "blender")
        pipeline.device = SimpleNamespace(type="cuda")  # selects the queues, which keep the real device
        return pipeline

    monkeypatch.setattr(forge, "Pipeline", load_queued_pipeline)
    monkeypatch.setattr(forge, "CPU_COUNT", 2)
    copied_directory = shutil.copytree(output_directory, tmp_path / "copy")
    sources = fakes[fakes.split == "train"].source.unique()[[0, forge.BATCH_SIZE]]  # in two batches
    paths = [*sources, *fakes.path[fakes.source.isin(sources)]]
    for path in paths:
        (copied_directory / path).unlink()
    assert run_cli("forge", generators, input_directory, "--out", copied_directory) == 0
    assert all((copied_directory / path).read_bytes() == (output_directory / path).read_bytes() for path in paths)


def test_resume_with_different_seed_is_rejected(generators, input_directory, output_directory):
    assert run_cli("forge", generators, input_directory, "--out", output_directory, "--seed", 1) == 2


@pytest.mark.parametrize("identity_count", [6, 7, 10, 25])
@pytest.mark.parametrize("seed", range(3))
def test_donor_pools_leave_every_training_split_nonempty(identity_count, seed):
    data = assign_donor_pools(assign_splits(create_dataset(range(identity_count), label=0), SplitConfig(seed)))
    pools = data.manifest.groupby(["split", "pool"], observed=True).person
    assert pools.nunique().min() >= 2
    forged = create_dataset(
        data.manifest.person, label=1, donor=pools.transform("first"), split=data.manifest.split.astype(str)
    )
    assert set(assign_splits(forged, SplitConfig()).manifest.split) == {"train", "val", "test"}


def test_ten_identities_give_a_dataset_with_all_splits(tmp_path, generators, input_directory):
    for directory in sorted(input_directory.iterdir())[:10]:
        shutil.copytree(directory, tmp_path / "people" / directory.name)
    assert run_cli("forge", generators, tmp_path / "people", "--out", tmp_path / "out") == 0
    overrides = ["data=folder", f"data.root={tmp_path}/out", "landmarks=none", "crop.size=32"]
    run_training(tmp_path / "audit", "stage=audit", *overrides)
    audit = json.loads((tmp_path / "audit/audit.json").read_text())
    assert {count["split"] for count in audit["counts"]} == {"train", "val", "test"}
    assert not any(leak["count"] for leak in audit["leaks"].values())
