import json
import shutil

import cv2
import pytest

from forgery.data.readers import sample
from forgery.media.images import read_image
from tests.helpers import run_training
from tests.synthetic_media import save_image


def create_split_dataset(directory, transform_fake):
    """Copy the sample into splits. `transform_fake(path, image)` returns a fake's path, image and quality."""
    for item in sample.read(people=40).items.itertuples():
        split = ("train", "train", "val", "test")[int(item.person) % 4]
        path = directory / "data" / split / ("real", "fake")[item.label] / item.path.rsplit("/", 1)[1]
        image = read_image(item.path)
        path, image, quality = transform_fake(path, image) if item.label else (path, image, 90)
        save_image(path, image, quality=quality)


def run_audit(directory, *overrides):
    run_training(
        directory / "run", "stage=audit", "data=folder", f"data.root={directory}/data", "crop.size=32", *overrides
    )
    return json.loads((directory / "run/audit.json").read_text())


def add_watermark(path, image):
    return path, cv2.putText(image, "AI", (172, 187), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255)), 90


@pytest.mark.parametrize(
    ("transform_fake", "expected_alarms"),
    [
        (lambda path, image: (path.with_suffix(".png"), image, 90), {"file format", "JPEG quality"}),
        (lambda path, image: (path, image, 88), {"JPEG quality"}),
        (lambda path, image: (path, cv2.resize(image, (256, 256)), 90), {"image size"}),
        (add_watermark, {"a corner patch"}),
    ],
)
def test_injected_shortcut_is_detected(tmp_path, transform_fake, expected_alarms):
    create_split_dataset(tmp_path, transform_fake)
    shortcuts = run_audit(tmp_path, "landmarks=none")["shortcuts"]
    assert {name for name, shortcut in shortcuts.items() if shortcut["alarm"]} == expected_alarms


def test_injected_duplicates_are_reported_as_leaks(tmp_path):
    create_split_dataset(tmp_path, lambda path, image: (path, image, 90))
    assert run_audit(tmp_path, "landmarks=none")["warnings"] == []
    shutil.copy(tmp_path / "data/train/real/000_0.jpg", tmp_path / "data/test/real/copy.jpg")
    resized = cv2.resize(read_image(tmp_path / "data/train/real/001_0.jpg"), (150, 150), interpolation=cv2.INTER_AREA)
    save_image(tmp_path / "data/val/real/smaller.jpg", resized, quality=70)
    leaks = run_audit(tmp_path, "landmarks=none")["leaks"]
    assert [leak["count"] for leak in leaks.values()] == [1, 2, 0]
    assert "test/real/copy.jpg" in (tmp_path / "run/report.html").read_text()


def test_sample_dataset_has_no_warnings(tmp_path):
    run_training(tmp_path, "stage=audit", "data.people=40", "crop.size=64")
    assert json.loads((tmp_path / "audit.json").read_text())["warnings"] == []


@pytest.mark.real_data
def test_face_matching_finds_exactly_the_identities_in_two_splits(tmp_path, real_data_directory):
    neutral, smiling = (
        sorted((real_data_directory / f"data/london/{view}_front").glob("*.jpg")) for view in ("neutral", "smiling")
    )
    for split, paths in [("train", neutral), ("test", smiling[:5])]:
        for index, path in enumerate(paths):
            save_image(tmp_path / f"data/{split}/real/{split}{index}.jpg", read_image(path))
    audit = run_audit(tmp_path)
    assert audit["leaks"]["people matched by their faces"]["count"] == 5
    assert audit["recurring"] == {"people": 5, "names": 10, "most": 2}
