import pytest

from forgery.data.readers import celeba, celebdf, csv, deepfakebench, dfdc, dffd, ffpp, folder, london, voxceleb
from forgery.errors import UserError
from tests.data.dataset_trees import create_empty_files, create_media_tree


@pytest.mark.parametrize("reader", [celeba, celebdf, csv, deepfakebench, dfdc, dffd, ffpp, folder, london, voxceleb])
def test_wrong_root_error_states_expected_layout(tmp_path, reader):
    (tmp_path / "notes.txt").touch()
    for root in (tmp_path, tmp_path / "absent"):
        with pytest.raises(UserError, match="Expected"):
            reader.read(str(root))


def test_non_utf8_file_name_raises(tmp_path):
    with pytest.raises(UserError, match="not UTF-8"):
        folder.read(create_media_tree(tmp_path, "real/caf\udce9.png"))


def test_summary_has_counts_and_example_per_class(tmp_path):
    listing = folder.read(create_empty_files(tmp_path, "real/a.jpg", "fake/c.jpg"))
    assert listing.format_summary()[1:] == [
        "  real: 1 to be split; such as real/a.jpg",
        "  fake, type fake: 1 to be split; such as fake/c.jpg",
    ]
