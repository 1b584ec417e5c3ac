import pytest

from forgery.data.cache.prepare import prepare_crops
from forgery.data.readers import voxceleb
from tests.data.dataset_trees import FACE_CROPS, create_media_tree, get_rows


@pytest.fixture
def listing(tmp_path):
    clips = ["dev/mp4/id00012/abc/00001.mp4", "dev/mp4/id00012/xyz/00001.mp4", "test/mp4/id00017/q/00001.mp4"]
    return voxceleb.read(create_media_tree(tmp_path, *clips))


def test_directories_set_identity_and_split(listing):
    assert list(get_rows(listing, "person", "split").values()) == [("id00012", "train")] * 2 + [("id00017", "test")]


def test_clips_with_equal_file_names_are_distinct_videos(listing, square_faces):
    assert prepare_crops([listing], FACE_CROPS, 2, 1).manifest.video.nunique() == 3
