import io

import numpy as np
import pytest
from PIL import Image

import forgery
from tests.detection.by_colour import tint_faces
from tests.helpers import FACE_BOX
from tests.synthetic_media import create_scene, save_video


@pytest.fixture
def redness_detector(calibrated_checkpoint):
    return forgery.load_detector(calibrated_checkpoint, trust="tests")


def test_one_second_fake_segment_is_located_in_long_video(redness_detector):
    frames = [tint_faces(create_scene(FACE_BOX), red=40 * (305 <= index < 315)) for index in range(600)]
    result = redness_detector.on_frames(frames, fps=10)
    assert result.verdict == "fake" and len(result.segments) == 1
    assert 30.5 <= result.segments[0]["start"] < result.segments[0]["end"] <= 31.5
    assert redness_detector.on_frames(frames[:300], fps=10).verdict == "real"


def test_frames_argument_sets_sampled_frame_count(redness_detector, tmp_path):
    clip = save_video(tmp_path / "a.mp4", [create_scene(FACE_BOX)] * 40)
    assert [len(redness_detector(clip, frames=frames).faces) for frames in (0, 5, "auto")] == [4, 5, 32]


def test_negative_frames_argument_is_rejected(redness_detector, tmp_path):
    clip = save_video(tmp_path / "a.mp4", [create_scene(FACE_BOX)] * 2)
    with pytest.raises(forgery.UserError, match=r"frames.*-1"):
        redness_detector(clip, frames=-1)


@pytest.mark.parametrize("name", ["a.gif", "a.webp", "a.png"])
def test_animated_image_is_scored_as_video(redness_detector, tmp_path, name):
    first_frame, *later_frames = (
        Image.fromarray(tint_faces(create_scene(FACE_BOX, (100 + index, 2, 3)), red=40 * (index >= 12)))
        for index in range(20)
    )
    first_frame.save(tmp_path / name, save_all=True, append_images=later_frames, duration=100, lossless=True)
    result = redness_detector(tmp_path / name)
    assert result.verdict == "fake" and result.segments[0]["start"] == pytest.approx(1.2)


def test_batch_of_paths_bytes_and_streams_matches_single_calls(redness_detector, tmp_path):
    paths = sorted((tmp_path / "data").glob("*/*.png"))
    expected = [redness_detector(path).score for path in paths]
    results = redness_detector([*paths, paths[0].read_bytes(), io.BytesIO(paths[1].read_bytes()), b"not an image"])
    assert [result.score for result in results] == pytest.approx([*expected, *expected[:2], None])
    assert results[-1].status == "unreadable" and results[0].features.shape == (1, 3)


def test_box_argument_selects_face(redness_detector, tmp_path):
    two_face_path = tmp_path / "data/fake/both.png"
    assert [redness_detector(two_face_path, box=box).verdict for box in [(0, 5, 80, 85), (88, 18, 158, 88)]] == [
        "real",
        "fake",
    ]
    assert redness_detector(create_scene(), box=(10, 10, 80, 80)).faces[0]["box"] == [10, 10, 80, 80]


def test_network_property_exposes_model(redness_detector):
    assert type(redness_detector.network).__name__ == "Redness"


def test_box_outside_image_is_rejected(redness_detector, tmp_path):
    with pytest.raises(forgery.UserError, match="box"):
        redness_detector(tmp_path / "data/fake/both.png", box=(500, 500, 600, 600))


def test_invalid_pil_image_raises_user_error(redness_detector, tmp_path):
    path = tmp_path / "data/real/0.png"
    with Image.open(path) as closed_image:
        pass
    for image in (closed_image, Image.open(io.BytesIO(path.read_bytes()[:900])), Image.new("RGB", (0, 0))):
        with pytest.raises(forgery.UserError):
            redness_detector(image)


def test_non_finite_logits_raise_user_error(redness_detector, tmp_path):
    redness_detector.network.layer.bias.data[:] = np.nan
    with pytest.raises(forgery.UserError, match="NaN"):
        redness_detector(tmp_path / "data/real/0.png")


def test_list_of_devices_gives_the_scores_of_one(redness_detector, calibrated_checkpoint, tmp_path):
    paths = sorted((tmp_path / "data").glob("*/*.png"))
    detector = forgery.load_detector(calibrated_checkpoint, "cpu,cpu", trust="tests")
    assert [result.score for result in detector(paths)] == [result.score for result in redness_detector(paths)]


def test_absent_device_in_a_list_is_rejected(calibrated_checkpoint):
    with pytest.raises(forgery.UserError, match="no device cuda:99"):
        forgery.load_detector(calibrated_checkpoint, "cpu,cuda:99", trust="tests")
