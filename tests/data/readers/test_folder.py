import os

import numpy as np
import pytest

from forgery.data.readers import folder
from forgery.errors import UserError
from tests.data.dataset_trees import (
    create_empty_files,
    create_media_tree,
    get_column,
    get_rows,
    read_with_suggested_override,
)
from tests.synthetic_media import create_texture, save_image


@pytest.mark.parametrize(
    ("real", "fake"),
    [
        ("REAL", "Fake"),
        ("training_real", "training_fake"),
        ("0_real", "1_fake"),
        ("real_and_fake_face/RealImages", "real_and_fake_face/fakes"),
    ],
)
def test_class_directory_names_set_labels(tmp_path, real, fake):
    listing = folder.read(create_media_tree(tmp_path / "my fakes", f"{real}/a.jpg", f"{fake}/b.PNG"))
    assert get_rows(listing, "label", "split") == {f"{real}/a.jpg": (0, ""), f"{fake}/b.PNG": (1, "")}


@pytest.fixture
def annotated_root(tmp_path):
    faces = ["Train/real/a.jpg", "Train/fake/swap/a.jpg", "Train/fake/gan/b.jpg", "Train/fake/edit/c.jpg"]
    annotations = ["valid/fake/swap/a_mask.png", "Train/source/a.png", "Train/masks/edit/c.png"]
    return create_media_tree(tmp_path, *faces, "valid/fake/swap/a.jpg", *annotations)


def test_layout_sets_splits_fake_types_masks_and_sources(annotated_root):
    listing = folder.read(annotated_root, whole=["GAN"])
    assert get_rows(listing, "split", "kind", "person", "mask_rule", "mask", "source") == {
        "Train/real/a.jpg": ("train", "real", "train/a", "file", "", ""),
        "Train/fake/swap/a.jpg": ("train", "swap", "train/a", "difference", "", "Train/source/a.png"),
        "Train/fake/gan/b.jpg": ("train", "gan", "train/b", "whole", "", ""),
        "Train/fake/edit/c.jpg": ("train", "edit", "train/c", "file", "Train/masks/edit/c.png", ""),
        "valid/fake/swap/a.jpg": ("val", "swap", "val/a", "file", "valid/fake/swap/a_mask.png", ""),
    }


def test_unknown_synthetic_type_error_lists_fake_types(annotated_root):
    with pytest.raises(UserError, match="edit, gan, swap"):
        folder.read(annotated_root, whole=["stylegan"])


def test_subdirectories_are_identities_without_class_directories(tmp_path):
    root = create_media_tree(tmp_path, "ann/1.jpg", "ann/2.jpg", "clip.mp4")
    assert list(folder.read(root).items.person) == ["ann", "ann", "clip"]


@pytest.fixture
def ten_identity_root(tmp_path):
    return create_media_tree(tmp_path, *(f"real/p{index}/0.jpg" for index in range(10)), "fake/p3/5.jpg")


def test_ten_real_subdirectories_are_identities(ten_identity_root):
    assert get_rows(folder.read(ten_identity_root), "person", "kind")["fake/p3/5.jpg"] == ("p3", "fake")


def test_person_pattern_extracts_identity(ten_identity_root):
    assert set(folder.read(ten_identity_root, person=r"p(\d)").items.person) == set("0123456789")


def test_subdirectories_in_both_classes_are_identities(tmp_path):
    names = (f"{label}/p{index}/{label}{index}.jpg" for label in ("real", "fake") for index in range(9))
    identities = get_column(folder.read(create_empty_files(tmp_path, *names)), "person")
    assert all(identity == path.split("/")[1] for path, identity in identities.items())


@pytest.mark.parametrize("video_count", [2, 12])
def test_frame_directory_shares_identity_with_its_fakes(tmp_path, video_count):
    videos = [f"{parent}/v{index}" for parent in ("real", "fake/swap") for index in range(video_count)]
    root = create_media_tree(tmp_path, *(f"{video}/{frame}.png" for video in videos for frame in (0, 1)))
    for path, (identity, fake_type) in get_rows(folder.read(root), "person", "kind").items():
        assert (identity, fake_type) == (path.split("/")[-2], "swap" if "swap" in path else "real")


def test_eval_directory_is_val_when_test_directory_exists(tmp_path):
    listing = folder.read(create_media_tree(tmp_path, "real/1.png", "test/real/2.png", "eval/real/3.png"))
    assert get_column(listing, "split") == {"real/1.png": "", "test/real/2.png": "test", "eval/real/3.png": "val"}


def test_nested_real_and_fake_directories_raise(tmp_path):
    with pytest.raises(UserError, match="both a real and a fake"):
        folder.read(create_media_tree(tmp_path, "fake_faces/training_real/a.png"))


@pytest.mark.parametrize(
    "name", ["fake_open_source_models", "fake_face_mask", "not_real", "Real vs AI/ai", "Face2Face", "fakes, 2 (é)"]
)
def test_unknown_class_directory_error_suggests_valid_override(tmp_path, name):
    real = "Real vs AI/real" if "/" in name else "real"
    root = create_empty_files(tmp_path, f"{real}/a.jpg", f"{name}/b.jpg")
    with pytest.raises(UserError, match="is unknown") as error:
        folder.read(root)
    listing = read_with_suggested_override(error, "data=folder", f"data.root={root}")
    assert get_column(listing, "label") == {f"{real}/a.jpg": 0, f"{name}/b.jpg": 1}


@pytest.mark.parametrize("names", [("0", "1"), ("photos_of_ann", "ai_generated")])
def test_class_hint_without_class_directories_raises(tmp_path, names):
    with pytest.raises(UserError, match="is unknown"):
        folder.read(create_empty_files(tmp_path, *(f"{name}/a.jpg" for name in names)))


def test_compound_split_and_class_names_are_parsed(tmp_path):
    expected = {
        "archive/train_set/Real/a.jpg": (0, "train", "real"),
        "archive/test_set/Deepfake/b.jpg": (1, "test", "fake"),
        "archive/ValidationData/fake/c.jpg": (1, "val", "fake"),
    }
    assert get_rows(folder.read(create_empty_files(tmp_path, *expected)), "label", "split", "kind") == expected


def test_unrecognised_parent_directories_require_split_overrides(tmp_path):
    root = create_empty_files(tmp_path, "fit/real/a.jpg", "fit/fake/b.jpg", "holdout/real/c.jpg")
    with pytest.raises(UserError, match="fit, holdout"):
        folder.read(root)
    assert get_column(folder.read(root, train=["fit"], test=["holdout"]), "split")["holdout/real/c.jpg"] == "test"


def test_skipped_files_are_counted_in_notes(tmp_path, monkeypatch):
    outputs = ["out/predictions.jsonl", "out/overlays/0.jpg"]
    root = create_empty_files(
        tmp_path, "real/a.jpg", "real/b.cr2", "fake/c.jpg", "masks/d.png", "real/locked/e.jpg", *outputs
    )
    scandir = os.scandir

    def scan_unless_locked(path):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scan_unless_locked)
    listing = folder.read(root)
    assert list(get_column(listing, "label")) == ["fake/c.jpg", "real/a.jpg"]
    for fragment in ["Unreadable directories: 1", "1 .cr2", "output images: 1", "no fake matches 1 mask"]:
        assert fragment in " ".join(listing.notes)


@pytest.fixture
def forge_root(tmp_path):
    return create_empty_files(tmp_path, "forge.json", "train/real/a.png", "train/fake/b.png")


def test_incomplete_forge_output_raises(forge_root):
    with pytest.raises(UserError, match="has not finished"):
        folder.read(forge_root)


def test_forge_output_is_read_from_its_csv(tmp_path, forge_root):
    (tmp_path / "list.csv").write_text(
        "path,label,split,person,donor\ntrain/real/a.png,real,train,x,\ntrain/fake/b.png,fake,train,x,y"
    )
    assert folder.read(forge_root).items[["split", "donor"]].to_numpy().tolist() == [["train", ""], ["train", "y"]]


def test_ffpp_layout_error_suggests_ffpp_reader(tmp_path):
    root = create_empty_files(tmp_path, "original/000.mp4", "Deepfakes/000_003.mp4", "Face2Face/000_003.mp4")
    with pytest.raises(UserError, match="data=ffpp"):
        folder.read(root)


@pytest.mark.parametrize("layout", ["{label}/video{video}/{frame:03}.png", "{label}/video{video}_frame{frame}.png"])
def test_extracted_frames_are_grouped_by_video(tmp_path, layout):
    for label, video, frame in np.ndindex(2, 4, 3):
        save_image(tmp_path / layout.format(label=("real", "fake")[label], video=video, frame=frame), create_texture(0))
    items = folder.read(str(tmp_path)).items
    assert items.video.value_counts().tolist() == [3] * 8 and items.person.nunique() == 4
