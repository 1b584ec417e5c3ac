from forgery.data.readers import london
from tests.data.dataset_trees import create_media_tree


def test_file_name_prefix_is_identity(tmp_path):
    root = create_media_tree(tmp_path, "neutral_front/001_03.jpg", "smiling_front/001_08.jpg")
    assert list(london.read(root).items.person) == ["001"] * 2
