import pytest

from forgery.data.readers import celeba
from tests.data.dataset_trees import create_media_tree, get_rows


@pytest.fixture
def root(tmp_path):
    return create_media_tree(tmp_path, *(f"img_align_celeba/img_align_celeba/00000{index}.jpg" for index in (1, 2)))


def test_missing_partition_file_requires_seeded_split(root):
    assert "has no list_eval_partition.txt" in celeba.read(root).missing_split


@pytest.mark.parametrize(
    ("partition_file", "text"),
    [
        ("Eval/list_eval_partition.txt", "000001.jpg 0\n000002.jpg 2\n"),
        ("list_eval_partition.csv", "image_id,partition\r\n000001.jpg,0\r\n000002.jpg,2"),
    ],
)
def test_annotation_files_set_identity_and_split(tmp_path, root, partition_file, text):
    for name, content in [(partition_file, text), ("Anno/identity_CelebA.txt", "000001.jpg 2880\n000002.jpg 7\n")]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    assert list(get_rows(celeba.read(root), "person", "split").values()) == [("2880", "train"), ("7", "test")]
