import json

import pytest

from forgery.data.cache.prepare import prepare_crops
from forgery.data.readers import dfdc
from forgery.data.splits.assign import SplitConfig, assign_splits
from tests.data.dataset_trees import FACE_CROPS, create_empty_files, create_media_tree, get_column, get_rows


@pytest.fixture
def root(tmp_path):
    names = (f"dfdc_train_part_{part}/{prefix}{index}.mp4" for part, prefix in enumerate("rf") for index in range(4))
    create_media_tree(tmp_path, *names)
    reals = {f"r{index}.mp4": {"label": "REAL"} for index in range(5)}
    fakes = {f"f{index}.mp4": {"label": "FAKE", "original": f"r{index}.mp4"} for index in range(4)}
    (tmp_path / "dfdc_train_part_0/metadata.json").write_text(json.dumps(reals))
    (tmp_path / "dfdc_train_part_1/metadata.json").write_text(json.dumps(fakes))
    return str(tmp_path)


def test_missing_videos_are_noted(root):
    assert dfdc.read(root).notes == ["1 of the 9 listed videos is missing."]


def test_fake_shares_split_with_its_original(root, square_faces):
    manifest = assign_splits(prepare_crops([dfdc.read(root)], FACE_CROPS, 1, 1), SplitConfig()).manifest
    assert manifest.label.tolist() == [0] * 4 + [1] * 4
    assert manifest.split[:4].tolist() == manifest.split[4:].tolist()
    assert manifest.split.nunique() == 3


def test_labels_csv_defines_test_split(tmp_path, root):
    create_media_tree(tmp_path, "test/x.mp4")
    (tmp_path / "test/labels.csv").write_text("filename,label\nx.mp4,1\n")
    assert get_rows(dfdc.read(root), "label", "split")["test/x.mp4"] == (1, "test")


def test_directory_names_distinguish_val_from_test(tmp_path):
    expected = {"train/dfdc_train_part_0/a.mp4": "train", "validation/b.mp4": "val", "test/c.mp4": "test"}
    root = create_empty_files(tmp_path, *expected)
    (tmp_path / "train/dfdc_train_part_0/metadata.json").write_text(json.dumps({"a.mp4": {"label": "REAL"}}))
    for path in (tmp_path / "validation/b.mp4", tmp_path / "test/c.mp4"):
        path.with_name("labels.csv").write_text(f"filename,label\n{path.name},1")
    assert get_column(dfdc.read(root), "split") == expected
