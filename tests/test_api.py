import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import forgery
from tests.helpers import TINY_DETECTOR, run_cli
from tests.synthetic_media import create_scene, save_image, save_video

IMAGE = create_scene((5, 10, 72))
SWAP_SOURCE = create_scene((30, 20, 60), seed=4)
SWAP_TARGET = create_scene((5, 10, 50), (90, 20, 60))


@pytest.fixture
def detector(detector_run, square_faces):
    return forgery.load_detector(detector_run, device="cpu")


@pytest.fixture
def loaded_generators(generators, square_faces):
    return forgery.load_generators(generators)


def test_import_does_not_import_torch():
    code = "import sys, forgery; forgery.load_detector, forgery.train; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_input_type_matches_cli_record(tmp_path, detector_run, detector):
    path = save_image(tmp_path / "a.png", IMAGE)
    run_cli("predict", detector_run, path, "--out", tmp_path / "out")
    record = json.loads((tmp_path / "out/predictions.jsonl").read_text())
    expected = [record[key] for key in ("score", "verdict", "flags", "faces")]
    for source in (path, str(path), Image.open(path), IMAGE, IMAGE[:, :, ::-1].copy()[:, :, ::-1]):
        result = detector(source)
        assert [result.score, result.verdict, result.flags, result.faces] == expected


def test_map_has_image_shape_and_is_zero_outside_faces(detector):
    attention_map = detector(IMAGE).map
    assert (attention_map.shape, attention_map.dtype) == ((96, 160), np.float32)
    assert attention_map[10:82, 5:77].all() and not attention_map[:, 90:].any()


def test_greyscale_array_matches_its_rgb_conversion(detector):
    assert detector(IMAGE[..., 1]).score == detector(np.dstack([IMAGE[..., 1]] * 3)).score


def test_faceless_image_has_no_score(detector):
    result = detector(create_scene())
    assert (result.status, result.score, result.map.any()) == ("no_face", None, False)


def test_detector_accepts_video_path(tmp_path, detector):
    assert len(detector(save_video(tmp_path / "a.mp4", [IMAGE] * 3)).tracks) == 1


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.zeros((9, 9, 3)), "uint8"),
        (np.zeros((9, 9, 4), np.uint8), "BGRA"),
        (np.zeros((3, 9, 9), np.uint8), "shape"),
        ({1}, "set"),
    ],
)
def test_ambiguous_input_is_rejected(detector, source, message):
    with pytest.raises(forgery.UserError, match=message):
        detector(source)


def test_train_returns_run_with_scores_and_metrics(tmp_path):
    run = forgery.train(TINY_DETECTOR, out=tmp_path / "a, é")
    assert run.path == tmp_path / "a, é" and run.scores.label.sum() == run.metrics["test"]["n_fake"]
    assert run.scores.person.str.len().eq(3).all()  # an identity such as "007" is not parsed as a number


def test_train_lists_valid_keys_for_unknown_override(tmp_path):
    with pytest.raises(forgery.UserError, match="val_every"):
        forgery.train(["train.stepz=1"], out=tmp_path / "run")


def test_load_detector_rejects_unknown_device(detector_run):
    with pytest.raises(forgery.UserError, match="no device tpu"):
        forgery.load_detector(forgery.Run(detector_run), device="tpu")


def test_swap_defaults_to_largest_face(loaded_generators):
    assert not loaded_generators.swap(SWAP_SOURCE, SWAP_TARGET).mask[:, :70].any()


def test_swap_changes_only_selected_face(loaded_generators):
    result = loaded_generators.swap(SWAP_SOURCE, SWAP_TARGET, face=1)
    assert result.mask.any() and not result.mask[:, 70:].any()
    assert np.array_equal(result.image[~result.mask], SWAP_TARGET[~result.mask])


def test_saved_swap_is_marked_synthetic(tmp_path, loaded_generators):
    loaded_generators.swap(SWAP_SOURCE, SWAP_TARGET, face=1).save(tmp_path / "a.png")
    assert all(b"DigitalSourceType" in Image.open(tmp_path / name).info["xmp"] for name in ("a.png", "a.mask.png"))


def test_swap_rejects_face_number_out_of_range(loaded_generators):
    with pytest.raises(forgery.UserError, match="1 to 2"):
        loaded_generators.swap(SWAP_SOURCE, SWAP_TARGET, face=3)
