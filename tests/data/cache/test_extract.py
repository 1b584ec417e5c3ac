import cv2
import numpy as np
import pytest
from PIL import Image

from forgery.data.cache.prepare import prepare_crops
from forgery.data.listing import Item, Listing
from forgery.faces.crop import CropConfig
from tests.data.cache.preparation import prepare_directory
from tests.synthetic_media import create_scene, create_texture, save_image, save_video

FACE_CROP_CONFIG = CropConfig(32, margin=1)


def test_mask_comes_from_file_or_source_difference_or_is_unknown(tmp_path):
    original, edited = np.zeros((2, 32, 32, 3), np.uint8)
    mask = np.zeros((32, 32), np.uint8)
    edited[:8], mask[:16] = 200, 1
    for name in ("given", "derived", "unknown", "empty"):
        save_image(tmp_path / f"fake/{name}.png", edited)
    save_image(tmp_path / "masks/given_mask.png", mask)
    save_image(tmp_path / "masks/empty.png", 0 * mask)
    save_image(tmp_path / "sources/derived.bmp", original)
    data = prepare_directory(tmp_path)
    masks = {name: data.open_crops()[row].mask for row, name in enumerate(data.manifest.name)}
    assert (masks["fake/given.png"].mean(), masks["fake/derived.png"].mean()) == (255 / 2, 255 / 4)
    assert masks["fake/unknown.png"] is None and masks["fake/empty.png"] is None


def test_fake_is_cropped_with_box_of_its_source(tmp_path, square_faces):
    real = save_image(tmp_path / "r.png", create_scene((20, 20, 32)))
    fake = save_image(tmp_path / "f.png", create_scene((36, 20, 32)))
    data = prepare_crops([Listing("d", tmp_path, [Item(fake, 1, "a", source=real)])], FACE_CROP_CONFIG, 4, 1)
    assert np.array_equal(data.open_crops()[0].image, create_scene((36, 20, 32))[20:52, 20:52])


@pytest.mark.parametrize("paired_field", ["mask", "source", None])
def test_forged_face_is_tracked_and_faceless_frames_are_counted(tmp_path, square_faces, paired_field):
    """The smaller face is forged, by recolouring it red."""
    real = [
        create_scene((10 + index, 20, 50), (110 - index, 30, 30)) if index != 3 else create_scene()
        for index in range(7)
    ]
    fake, masks = [frame.copy() for frame in real], np.zeros((7, 96, 160, 3), np.uint8)
    for index in (0, 1, 2, 4, 5, 6):
        fake[index][30:60, 110 - index : 140 - index], masks[index, 30:60, 110 - index : 140 - index] = (
            (255, 110, 110),
            255,
        )
    paired_file = (
        {paired_field: save_video(tmp_path / "p.mp4", masks if paired_field == "mask" else real)}
        if paired_field
        else {}
    )
    item = Item(save_video(tmp_path / "f.mp4", fake), 1, "a", **paired_file)
    data = prepare_crops([Listing("d", tmp_path, [item])], FACE_CROP_CONFIG, 3, 1)
    assert data.manifest.frame.tolist() == [0, 6]
    assert [data.open_crops()[row].image[..., 0].mean() > 235 for row in (0, 1)] == [bool(paired_field)] * 2
    assert "video frames without the tracked face: 1." in data.notes[-1]


def test_single_face_is_tracked_across_scene_cut(tmp_path, square_faces):
    clip = save_video(tmp_path / "a.mp4", [create_scene((5, 20, 30))] * 3 + [create_scene((120, 20, 30))] * 2)
    data = prepare_crops([Listing("d", tmp_path, [Item(clip, 0, "a")])], FACE_CROP_CONFIG, 5, 1)
    assert data.manifest.frame.tolist() == [0, 1, 2, 3, 4]


def test_trimmed_fake_and_its_source_select_the_forged_face(tmp_path, square_faces):
    real = create_scene((14, 20, 60), (110, 30, 30))
    fake = real.copy()
    fake[30:60, 110:140] = 255, 110, 110
    paths = save_video(tmp_path / "r.mp4", [real] * 2), save_video(tmp_path / "f.mp4", [fake[:, 8:-8].copy()] * 2)
    items = [Item(paths[0], 0, "a"), Item(paths[1], 1, "a", source=paths[0], mask_rule="difference")]
    crops = prepare_crops([Listing("d", tmp_path, items)], FACE_CROP_CONFIG, 1, 1).open_crops()
    assert np.abs(cv2.resize(real[30:60, 110:140], (32, 32)) - crops[0].image.astype(int)).mean() < 12
    assert crops[1].image[..., 0].mean() > 235 and crops[1].mask.mean() > 230


def test_mask_in_stored_orientation_gets_exif_rotation(tmp_path):
    upright, exif = np.zeros((64, 32), np.uint8), Image.Exif()
    upright[48:, :16], exif[274] = 255, 6
    for name, mask in [("stored", np.rot90(upright)), ("shown", upright)]:
        save_image(tmp_path / f"fake/{name}.jpg", create_texture(0, (64, 32)), exif=exif)
        save_image(tmp_path / f"masks/{name}.png", mask)
    crops = prepare_directory(tmp_path).open_crops()
    assert np.array_equal(crops[0].mask, crops[1].mask) and crops[0].mask[25:, :15].all()
