import itertools
import os

import pandas as pd

from forgery.media.files import list_media_files, scan_directory
from tests.helpers import run_cli
from tests.synthetic_media import create_scene, save_image


def test_scan_handles_symlink_cycles_and_named_pipes(tmp_path, detector_run, square_faces):
    root = tmp_path / "in"
    for name in "abc":
        (root / name).mkdir(parents=True)
    for parent, target in itertools.permutations("abc", 2):
        (root / parent / target).symlink_to(root / target)
    save_image(root / "a/one.png", create_scene((5, 10, 72)))
    os.mkfifo(root / "b/pipe.jpg")
    assert run_cli("predict", detector_run, root, "--out", tmp_path / "out") == 1
    assert pd.read_json(tmp_path / "out/predictions.jsonl", lines=True).status.tolist() == ["ok", "unreadable"]


def test_scan_handles_nesting_beyond_recursion_limit(tmp_path):
    directories = [tmp_path / "deep"]
    for _ in range(1100):
        directories[-1].mkdir()
        directories.append(directories[-1] / "d")
    (image_path := directories.pop().with_suffix(".png")).touch()
    assert scan_directory(directories[0]).files == [image_path]
    image_path.unlink()
    for directory in reversed(directories):  # pytest's cleanup would exceed the recursion limit
        directory.rmdir()


def test_listing_skips_hidden_files_and_symlink_cycles(tmp_path):
    for name in ["a b/é,=.JPG", "._a.jpg", ".DS_Store", "Thumbs.db", "__MACOSX/a.jpg", "clip.MOV"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a b/loop").symlink_to(tmp_path)
    assert [path.name for path in list_media_files(tmp_path)] == ["é,=.JPG", "clip.MOV"]
