import json

import pytest

from forgery.data.cache.prepare import prepare_crops
from forgery.data.readers import ffpp
from forgery.errors import UserError
from tests.data.dataset_trees import (
    FACE_CROPS,
    create_empty_files,
    create_ffpp_tree,
    create_media_tree,
    get_column,
    get_rows,
)


@pytest.fixture
def root(tmp_path):
    return create_ffpp_tree(tmp_path)


@pytest.fixture
def official_listing(tmp_path, root):
    (tmp_path / "splits").mkdir()
    for split, pairs in [("train", [["001", "002"]]), ("val", []), ("test", [["003", "000"]])]:
        (tmp_path / f"splits/{split}.json").write_text(json.dumps(pairs))
    return ffpp.read(root)


def test_official_splits_are_applied(official_listing):
    assert not official_listing.missing_split
    assert set(official_listing.items.split) == {"test"}


def test_missing_methods_and_videos_are_noted(official_listing):
    assert {"FaceSwap is missing.", "2 of the 4 listed videos are missing."} <= set(official_listing.notes)


def test_fakes_are_cropped_with_source_box_and_mask(official_listing, square_faces):
    data = prepare_crops([official_listing], FACE_CROPS, 3, 1)
    fakes = data.manifest[data.manifest.label == 1]
    assert (set(fakes.person), set(fakes.donor), fakes.video.nunique()) == ({"000"}, {"003"}, 2)
    assert fakes.frame.tolist() == [0, 2, 4] * 2
    for row, face in fakes.iterrows():
        image, mask, _ = data.open_crops()[row]
        assert image.mean() > 190  # the source's box at the same frame index contains the entire face
        assert mask is None if face.kind == "Deepfakes" else mask.mean() / 255 == pytest.approx(28 / 48, abs=0.06)


def test_missing_split_files_require_seeded_split(root):
    assert "has no train.json" in ffpp.read(root).missing_split
    assert not ffpp.read(root, splits="seeded").missing_split


def test_methods_filter_fake_types(root):
    assert set(ffpp.read(root, methods=["Deepfakes"]).items.kind) == {"real", "Deepfakes"}


@pytest.mark.parametrize(
    ("kwargs", "message"), [({"compression": "c40"}, "Choices: c23"), ({"methods": ["deepfake"]}, "Choices: Deepfakes")]
)
def test_invalid_argument_error_lists_choices(root, kwargs, message):
    with pytest.raises(UserError, match=message):
        ffpp.read(root, **kwargs)


def test_extracted_frames_in_legacy_layout_are_paired_with_sources(tmp_path):
    real = "original_sequences/c0/images/000"
    fakes = [f"manipulated_sequences/{method}/c0/images/000_003" for method in ("Deepfakes", "FaceSwap")]
    root = create_media_tree(tmp_path, *(f"{video}/{frame:04}.png" for video in [real, *fakes] for frame in range(5)))
    listing = ffpp.read(root, "raw", extracted_frames=2)
    frame_counts = listing.items.video.value_counts().to_dict()
    assert frame_counts == {"real/000": 2, "Deepfakes/000_003": 2, "FaceSwap/000_003": 2}
    assert get_rows(listing, "source")[f"{fakes[0]}/0004.png"] == (f"{real}/0004.png",)


def test_actor_fakes_have_donor_but_no_source(tmp_path):
    real = "original_sequences/actors/c40/videos/01__kitchen_pan.mp4"
    fake = "manipulated_sequences/DeepFakeDetection/c40/videos/01_02__kitchen_pan__YVGY8LOK.mp4"
    listing = ffpp.read(create_media_tree(tmp_path, real, fake), methods=["DeepFakeDetection"])
    assert get_rows(listing, "person", "donor", "source") == {real: ("01", "", ""), fake: ("01", "02", "")}


def test_flat_kaggle_layout_is_read(tmp_path):
    root = create_empty_files(
        tmp_path, "original/000.mp4", "Deepfakes/000_003.mp4", "Face2Face/000_003.mp4", "csv/a.csv"
    )
    listing = ffpp.read(root, splits="seeded")
    assert listing.items.kind.tolist() == ["real", "Deepfakes", "Face2Face"]
    assert get_column(listing, "source")["Face2Face/000_003.mp4"] == f"{root}/original/000.mp4"
