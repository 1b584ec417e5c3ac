import pytest

from forgery.data.cache.prepare import prepare_crops
from forgery.data.readers import celebdf
from forgery.errors import UserError
from tests.data.dataset_trees import FACE_CROPS, create_media_tree, get_rows

EXPECTED_ROWS = {  # (label, split, source)
    "Celeb-real/videos/id0_0001.mp4": (0, "train", ""),
    "Youtube-real/00170.mp4": (0, "test", ""),
    "Celeb-synthesis/id0_id1_0001.mp4": (1, "test", "Celeb-real/videos/id0_0001.mp4"),
    "Celeb-real/videos/id1_0001.mp4": (0, "train", ""),
}


@pytest.fixture
def listing(tmp_path):
    (tmp_path / celebdf.TEST_LIST).write_text(
        "1 YouTube-real/00170.mp4\r\n0 Celeb-synthesis/id0_id1_0001.mp4\r\n1 Celeb-real/id9_0000.mp4\r\n"
    )
    return celebdf.read(create_media_tree(tmp_path, *EXPECTED_ROWS))


def test_missing_test_list_requires_seeded_split(tmp_path):
    assert celebdf.TEST_LIST in celebdf.read(create_media_tree(tmp_path, *EXPECTED_ROWS)).missing_split


def test_test_list_sets_splits_but_not_labels(listing):
    assert get_rows(listing, "label", "split", "source") == EXPECTED_ROWS


def test_missing_test_videos_are_noted(listing):
    assert "1 of the 3 listed test videos is missing." in listing.notes


def test_all_videos_are_cropped(listing, square_faces):
    assert len(prepare_crops([listing], FACE_CROPS, 2, 1).manifest) == 8


def test_celebdfpp_layout_error_suggests_its_reader(tmp_path):
    with pytest.raises(UserError, match="data=celebdfpp"):
        celebdf.read(create_media_tree(tmp_path, "Celeb-synthesis/FaceSwap/GHOST/id0_id1_0001.mp4"))
