import pytest

from forgery.data.cache.prepare import prepare_crops
from forgery.data.readers import deepfakebench
from forgery.errors import UserError
from tests.data.dataset_trees import create_empty_files, create_media_tree, get_column
from tests.helpers import PRECROPPED_CONFIG


@pytest.fixture
def root(tmp_path):
    return create_media_tree(
        tmp_path,
        "FaceForensics++/manipulated_sequences/Deepfakes/c23/frames/000_003/012.png",
        "FaceForensics++/manipulated_sequences/FaceSwap/c23/frames/000_003/012.png",
        "FaceForensics++/original_sequences/youtube/c23/frames/000/012.png",
        "FaceForensics++/manipulated_sequences/Deepfakes/c23/masks/000_003/012.png",
        "Celeb-DF-v2/Celeb-real/frames/id0_0000/000.png",
        "Celeb-DF-v2/Celeb-synthesis/frames/id0_id1_0000/000.png",
    )


def test_root_with_two_subsets_requires_subset(root):
    with pytest.raises(UserError, match=r"data\.subset"):
        deepfakebench.read(root)


def test_only_methods_with_mask_files_have_masks(root):
    manifest = prepare_crops([deepfakebench.read(root, "FaceForensics++")], PRECROPPED_CONFIG, None, 1).manifest
    has_mask = dict(zip(manifest.video, manifest.has_mask, strict=True))
    assert has_mask == {"real/000": False, "Deepfakes/000_003": True, "FaceSwap/000_003": False}


def test_celebdf_crops_have_no_source(root):
    items = deepfakebench.read(f"{root}/Celeb-DF-v2").items
    assert (items.label.tolist(), set(items.source), set(items.cropped)) == ([0, 1], {""}, {True})


def test_crops_take_precedence_over_videos(tmp_path):
    directory = "manipulated_sequences/Deepfakes/c23"
    videos = [f"{directory}/videos/000_003.mp4", "manipulated_sequences/Deepfakes/masks/videos/000_003.mp4"]
    frame, mask = f"{directory}/frames/000_003/0.png", f"{directory}/masks/000_003/0.png"
    root = create_empty_files(tmp_path, frame, mask, *videos)
    assert get_column(deepfakebench.read(root), "mask") == {frame: f"{root}/{mask}"}
