import pytest

from forgery.data.cache.prepare import prepare_crops
from forgery.data.readers import dffd
from forgery.data.splits.assign import SplitConfig, assign_splits
from tests.data.dataset_trees import create_ffpp_tree, create_media_tree, get_rows
from tests.helpers import PRECROPPED_CONFIG


@pytest.fixture
def root(tmp_path):
    return create_media_tree(
        tmp_path / "dffd",
        "ffhq/train/R_FFHQ_01256.png",
        "faceapp/train/F_FAP0_01256-3.png",
        "stargan/test/F_STGN_1715-19.png",
        "pggan_v1/validation/F_PGN1_00001.png",
        "faceapp/train_mask/F_FAP0_01256-3.png",
    )


def test_mask_files_are_paired_and_not_listed_as_fakes(root):
    assert list(get_rows(dffd.read(root), "label", "split", "person", "mask", "mask_rule").values()) == [
        (0, "train", "ffhq/1256", "", "file"),
        (1, "train", "ffhq/1256", "faceapp/train_mask/F_FAP0_01256-3.png", "file"),
        (1, "test", "celeba/1715", "", "file"),
        (1, "val", "pggan_v1/F_PGN1_00001", "", "whole"),
    ]


def test_extra_roots_are_split_with_their_fakes(tmp_path, root):
    listing = dffd.read(
        root,
        ffpp_root=create_ffpp_tree(tmp_path / "ffpp"),
        celeba_root=create_media_tree(tmp_path / "celeba", "img_align_celeba/001715.jpg"),
        dfl_root=create_media_tree(tmp_path / "dfl", "a.mp4"),
    )
    manifest = assign_splits(prepare_crops([listing], PRECROPPED_CONFIG, None, 1), SplitConfig(0, 0.05, 0.45)).manifest
    assert set(manifest.kind) == {"real", "faceapp", "stargan", "pggan_v1", "Deepfakes", "Face2Face", "DeepFaceLab"}
    assert manifest.split[manifest.person == "celeba/1715"].tolist() == ["test", "test"]


def test_reference_layout_is_read(tmp_path):
    listing = dffd.read(create_media_tree(tmp_path, "eval/Real/a.png", "eval/Fake/b.png", "eval/Mask/b.png"))
    assert list(get_rows(listing, "label", "split", "mask").values()) == [(0, "val", ""), (1, "val", "eval/Mask/b.png")]
