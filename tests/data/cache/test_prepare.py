import os
import shutil
import signal
import subprocess
import time
from dataclasses import replace

import numpy as np
import pytest

from forgery.data.cache import prepare
from forgery.data.listing import Item, Listing
from forgery.errors import UserError
from forgery.faces.crop import CropConfig
from tests.data.cache.preparation import prepare_directory
from tests.helpers import PRECROPPED_CONFIG, build_hydra_command
from tests.synthetic_media import (
    corrupt_packet,
    create_texture,
    encode_timed_video,
    save_image,
    save_video,
)

FACE_CROP_CONFIG = CropConfig(32, margin=1)


@pytest.fixture
def root(tmp_path):
    for index in range(12):
        save_image(tmp_path / f"data/{('real', 'fake')[index % 2]}/{index}.png", create_texture(index, (32, 32)))
    return tmp_path / "data"


@pytest.fixture
def extracted_paths(monkeypatch):
    """Return the paths passed to `extract_crops`, that is, the cache misses."""
    paths, extract = [], prepare.extract_crops
    monkeypatch.setattr(prepare, "extract_crops", lambda item, *args: paths.append(item.path) or extract(item, *args))
    return paths


@pytest.mark.parametrize("workers", [1, 2])
def test_manifest_rows_match_their_crops(root, workers):
    (root / "real/broken.jpg").write_bytes(b"no")
    data = prepare_directory(root, workers=workers)
    assert len(data.manifest) == 12
    for row, name in enumerate(data.manifest.name):
        assert np.array_equal(data.open_crops()[row].image, create_texture(int(name[5:-4]), (32, 32)))


@pytest.mark.parametrize("workers", [1, 2])
def test_unreadable_file_is_listed_as_skipped(root, workers):
    (root / "real/broken.jpg").write_bytes(b"no")
    data = prepare_directory(root, workers=workers)
    assert [(file["path"], file["status"]) for file in data.skipped] == [(str(root / "real/broken.jpg"), "unreadable")]


def test_unchanged_files_are_not_extracted_again(root, extracted_paths):
    prepare_directory(root)
    extracted_paths.clear()
    prepare_directory(root)
    assert extracted_paths == []


def test_changed_file_invalidates_only_its_shard(root, extracted_paths):
    prepare_directory(root)
    extracted_paths.clear()
    save_image(root / "fake/1.png", create_texture(99, (32, 32)))
    data = prepare_directory(root)
    assert 0 < len(extracted_paths) < 12
    assert np.array_equal(
        data.open_crops()[list(data.manifest.name).index("fake/1.png")].image, create_texture(99, (32, 32))
    )


def test_changed_crop_config_invalidates_cache(root):
    prepare_directory(root)
    assert prepare_directory(root, replace(PRECROPPED_CONFIG, size=40)).open_crops()[0].image.shape == (40, 40, 3)


def test_truncated_shard_is_rebuilt(root):
    intact = prepare_directory(root)
    intact.shards[0].write_bytes(intact.shards[0].read_bytes()[:-100])
    assert prepare_directory(root).manifest.equals(intact.manifest)


def test_preparation_resumes_after_sigkill(tmp_path, root, monkeypatch, extracted_paths):
    monkeypatch.setenv("FORGERY_CACHE", str(tmp_path / "cache"))
    for index in range(4000):
        shutil.copy(root / "fake/1.png", root / f"fake/copy{index}.png")
    overrides = [
        "stage=prepare",
        "data=folder",
        f"data.root={root}",
        "landmarks=none",
        "crop.size=32",
        "crop.margin=1.3",
        "frames=4",
    ]
    child = subprocess.Popen(build_hydra_command(*overrides, f"hydra.run.dir={tmp_path}/run"), start_new_session=True)
    while not list(tmp_path.glob("cache/crops/[!.]*.arrow")) and child.poll() is None:
        time.sleep(0.005)
    os.killpg(child.pid, signal.SIGKILL)
    child.wait()
    assert len(prepare_directory(root).manifest) == 4012
    assert 0 < len(extracted_paths) < 4012


@pytest.mark.parametrize("workers", [1, 2])
def test_missing_model_file_raises_user_error_without_traceback(root, workers):
    with pytest.raises(UserError, match=r"^FORGERY_ASSETS=\S+ has no face_detection_yunet"):
        prepare_directory(root, FACE_CROP_CONFIG, workers)


def test_shard_with_corrupt_image_is_rebuilt(root):
    intact = prepare_directory(root)
    content = bytearray(intact.shards[0].read_bytes())
    start = content.index(b"IDAT")
    content[start : start + 200] = bytes(200)
    intact.shards[0].write_bytes(content)
    data = prepare_directory(root)
    for row, name in enumerate(data.manifest.name):
        assert np.array_equal(data.open_crops()[row].image, create_texture(int(name[5:-4]), (32, 32)))


def prepare_video(path, sampling):
    listing = Listing("d", path.parent, [Item(path, 0, "a")])
    return prepare.prepare_crops([listing], PRECROPPED_CONFIG, 4, 1, sampling=sampling)


def test_time_and_index_sampling_keep_separate_crops(tmp_path, extracted_paths):
    timestamps = [100 * index + 9000 * (index > 4) for index in range(10)]
    path = encode_timed_video(tmp_path / "a.mp4", list(map(create_texture, range(10))), timestamps)
    frames = [prepare_video(path, sampling).manifest.frame.tolist() for sampling in ("index", "time") * 2]
    assert frames == [[0, 3, 6, 9], [0, 4, 9]] * 2 and len(extracted_paths) == 2


def test_index_sampled_crops_of_constant_rate_video_are_reused(tmp_path, extracted_paths):
    path = save_video(tmp_path / "a.mp4", list(map(create_texture, range(10))))
    assert prepare_video(path, "index").shards == prepare_video(path, "time").shards and len(extracted_paths) == 1


def test_damaged_frame_is_skipped_except_by_index_sampling(tmp_path):
    path = encode_timed_video(tmp_path / "a.mp4", list(map(create_texture, range(10))), range(0, 1000, 100))
    with pytest.raises(UserError, match="not a readable video"):
        prepare_video(corrupt_packet(path, 3), "index")
    data = prepare_video(path, "time")
    assert (
        data.manifest.frame.tolist() == [0, 6, 9] and "Skipped video frames that could not be decoded: 1." in data.notes
    )


def test_version_1_shards_are_rebuilt_only_if_decoding_changed(root, extracted_paths, monkeypatch):
    save_video(root / "real/clip.mp4", [create_texture(50)] * 2)
    with monkeypatch.context() as patch:
        patch.setattr("forgery.data.cache.shards.DECODER_VERSION", 1)
        prepare_directory(root)
    extracted_paths.clear()
    prepare_directory(root)
    assert str(root / "real/clip.mp4") in extracted_paths and len(extracted_paths) < 13
