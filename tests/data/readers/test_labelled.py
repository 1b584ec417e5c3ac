from pathlib import Path

import pytest

from forgery.data.readers.labelled import partition_by_label
from forgery.errors import UserError


@pytest.fixture
def partition_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def partition(names, input_names):
        for name in names:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
        labelled_paths = partition_by_label(list(map(Path, names)), list(map(Path, input_names)))
        return [list(map(str, paths)) for paths in labelled_paths]

    return partition


@pytest.mark.parametrize("input_names", [["a", "deepfake/my_photos"], ["a/1.jpg", "deepfake/my_photos/2.jpg"]])
def test_directory_above_input_gives_no_label(partition_files, input_names):
    names = ["a/1.jpg", "deepfake/my_photos/2.jpg"]
    assert partition_files(names, input_names) == [names, []]


@pytest.mark.parametrize("name", ["ai_made", "my_fakes", "real_and_fake"])
def test_input_directory_that_may_hold_fakes_is_rejected(partition_files, name):
    with pytest.raises(UserError, match=f"directory named {name}"):
        partition_files(["real/1.jpg", f"{name}/2.jpg"], ["real", name])


@pytest.mark.parametrize("input_names", [["."], ["real", "fake"], ["real/1.jpg", "fake/2.jpg"]])
def test_class_directories_give_labels(partition_files, input_names):
    assert partition_files(["real/1.jpg", "fake/2.jpg"], input_names) == [["real/1.jpg"], ["fake/2.jpg"]]


def test_input_directory_named_for_reals_is_accepted(partition_files):
    assert partition_files(["known_real/1.jpg"], ["known_real"]) == [["known_real/1.jpg"], []]
