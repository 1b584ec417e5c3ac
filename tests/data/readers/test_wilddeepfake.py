import pytest

from forgery.data.readers import wilddeepfake
from forgery.errors import UserError
from tests.data.dataset_trees import create_media_tree


@pytest.fixture
def root(tmp_path):
    frames = [f"real test/1/real/0/{index}.png" for index in (8, 9, 10, 11, 100)]
    return create_media_tree(tmp_path, *frames, "fake_test/1/fake/0/8.png", "fake_test/1/fake/1/8.png")


def test_frames_are_sampled_in_numeric_order(root):
    items = wilddeepfake.read(root, 3).items
    assert [path.rsplit("/")[-1] for path in items.path[items.label == 0]] == ["8.png", "10.png", "100.png"]


def test_equal_video_numbers_in_different_subsets_are_distinct(root):
    items = wilddeepfake.read(root, 3).items
    assert (items.video.nunique(), items.person.nunique(), set(items.split)) == (3, 2, {"test"})


def test_subset_without_images_raises(tmp_path, root):
    (tmp_path / "real_train").mkdir()
    with pytest.raises(UserError, match="Extract"):
        wilddeepfake.read(root)
