import av
import cv2
import numpy as np
import pytest
from PIL import Image

import forgery
from forgery.media import video
from forgery.media.images import read_image
from tests.helpers import run_cli
from tests.synthetic_media import create_scene, save_image, save_video


@pytest.fixture
def image_paths(tmp_path, square_faces):
    return {
        "SOURCE": save_image(tmp_path / "source.png", create_scene((30, 20, 60), seed=4)),
        "TARGET": save_image(tmp_path / "target.png", create_scene((150, 40, 110), size=(301, 200))),
    }


@pytest.mark.parametrize(
    ("command_line", "modified_role"),
    [
        ("swap SOURCE TARGET", "TARGET"),
        ("swap SOURCE TARGET --blend poisson_mixed", "TARGET"),
        ("reenact SOURCE TARGET", "SOURCE"),
        ("edit SOURCE --yaw 20", "SOURCE"),
        ("edit SOURCE --expression-from TARGET", "SOURCE"),
    ],
)
def test_output_is_marked_synthetic_and_unchanged_outside_mask(
    tmp_path, generators, image_paths, command_line, modified_role
):
    command, *arguments = [image_paths.get(token, token) for token in command_line.split()]
    assert run_cli(command, generators, *arguments, "--out", tmp_path / "out.png") == 0
    result, original = read_image(tmp_path / "out.png"), read_image(image_paths[modified_role])
    mask = np.array(Image.open(tmp_path / "out.mask.png"))
    assert set(np.unique(mask)) == {0, 255}
    assert np.array_equal(result[mask == 0], original[mask == 0])
    assert (result != original).any(axis=2)[mask > 0].mean() > 0.3
    assert b"DigitalSourceType" in Image.open(tmp_path / "out.png").info["xmp"]


def test_video_swap_modifies_only_the_tracked_face(tmp_path, generators, image_paths):
    """The tracked face is absent from frame 3, and a second face is in every frame."""
    tracked_face, second_face = (10, 20, 60), (115, 30, 36)
    frames = [create_scene(tracked_face, second_face)] * 6
    frames[3] = create_scene(second_face)
    input_path = save_video(tmp_path / "in.mp4", frames, 12)
    assert run_cli("swap", generators, image_paths["SOURCE"], input_path, "--out", tmp_path / "out.mp4") == 0
    assert video.probe_video(tmp_path / "out.mp4") == video.VideoInfo(6, 12)
    assert "Synthetic" in av.open(tmp_path / "out.mp4").metadata["comment"]
    masks = np.array([frame.image for frame in video.read_frames(tmp_path / "out.mask.mp4")])
    assert masks.any(axis=(1, 2, 3)).tolist() == [True, True, True, False, True, True]
    assert not masks[:, :, 100:].any()
    assert np.abs(next(video.read_frames(tmp_path / "out.mp4", [3])).image.astype(int) - frames[3]).mean() < 6


def test_invalid_arguments_write_no_files(tmp_path, generators, image_paths, capsys):
    source, target = image_paths.values()
    faceless = save_image(tmp_path / "empty.png", create_scene())
    original_contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments, message in [
        ([generators, source, target, "--out", target, "--overwrite"], "is an input"),
        ([generators, faceless, target, "--out", tmp_path / "o.png"], "No face"),
        ([generators, source, target, "--out", tmp_path / "o.mp4"], "must be an image"),
        ([generators, source, target, "--out", tmp_path / "o.bmp"], ".png"),
        ([tmp_path, source, target, "--out", tmp_path / "o.png"], "make generators"),
    ]:
        assert run_cli("swap", *arguments) == 2
        assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original_contents


@pytest.mark.real_data
def test_reenactment_keeps_driver_timing_and_audio(tmp_path, real_data_directory, generators):
    source, driver = (
        real_data_directory / "data/london/neutral_front/001_03.jpg",
        real_data_directory / "data/grid/bbaf2n.mpg",
    )
    assert run_cli("reenact", generators, source, driver, "--out", tmp_path / "out.mp4") == 0
    assert video.probe_video(tmp_path / "out.mp4") == video.probe_video(driver)
    with av.open(tmp_path / "out.mp4") as result:
        assert (result.streams.video[0].cctx.width, len(result.streams.audio)) == (450, 1)


@pytest.fixture
def london_images(real_data_directory):
    return [
        read_image(real_data_directory / f"data/london/neutral_front/{identity}_03.jpg") for identity in ("010", "009")
    ]


@pytest.mark.real_data
def test_swap_is_equivariant_to_180_degree_rotation(london_images, generators):
    source, target = london_images
    swap = forgery.load_generators(generators).swap
    upright, inverted = swap(source, target), swap(source, np.rot90(target, 2))
    mean_change = np.abs(upright.image.astype(int) - target)[upright.mask].mean()
    assert np.abs(np.rot90(inverted.image, 2).astype(int) - upright.image)[upright.mask].mean() < 0.4 * mean_change


@pytest.mark.real_data
def test_swap_mask_excludes_sunglasses(london_images, generators):
    source, target = london_images
    glasses_mask = cv2.line(np.zeros(target.shape[:2], np.uint8), (170, 205), (280, 205), 1, 34) > 0
    result = forgery.load_generators(generators).swap(source, np.where(glasses_mask[..., None], np.uint8(15), target))
    assert result.mask[glasses_mask].mean() < 0.05
