import os
import re
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from forgery.errors import UnreadableError
from forgery.media import images
from forgery.media.images import read_image
from tests.synthetic_media import compute_chart_error, create_colour_chart, create_texture, save_image

IMAGE = create_texture(0, (96, 64))


@pytest.mark.parametrize(
    ("name", "mode", "image_format"),
    [
        ("a.PNG", "RGBA", "PNG"),
        ("a.png", "P", "PNG"),
        ("a.jpg", "CMYK", "JPEG"),
        ("wrong.jpg", "RGB", "PNG"),
        *[
            (f"a.{image_format.lower()}", "RGB", image_format)
            for image_format in ("WEBP", "AVIF", "BMP", "TIFF", "HEIF")
        ],
    ],
)
def test_common_formats_and_modes_decode_to_rgb(tmp_path, name, mode, image_format):
    Image.fromarray(IMAGE).convert(mode).save(tmp_path / name, image_format, quality=95, chroma=444)
    assert np.abs(images.read_image(tmp_path / name).astype(int) - IMAGE).mean() < (18 if mode == "P" else 8)


def test_16_bit_greyscale_is_scaled_to_uint8(tmp_path):
    grey = IMAGE[..., 0]
    assert np.array_equal(images.read_image(save_image(tmp_path / "a.png", grey.astype(np.uint16) * 257))[..., 1], grey)


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert np.array_equal(images.read_image(save_image(tmp_path / "b.png", np.rot90(IMAGE), exif=exif)), IMAGE)


@pytest.mark.parametrize("suffix", ["jpg", "tif", "webp", "avif", "heic"])
def test_exif_orientations_match_pillow(tmp_path, suffix):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        path = save_image(tmp_path / f"a.{suffix}", IMAGE, exif=exif.tobytes())
        assert np.array_equal(images.read_image(path), ImageOps.exif_transpose(Image.open(path)))


def test_mistyped_exif_tag_is_ignored(tmp_path):
    entries = struct.pack(">HHIHH", 0x0112, 3, 1, 6, 0) + struct.pack(">HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0MM\0*\0\0\0\x08\0\x02" + entries + bytes(4)
    assert images.read_image(save_image(tmp_path / "a.jpg", np.rot90(IMAGE), exif=exif)).shape == IMAGE.shape


@pytest.mark.parametrize("length", [0, 10, 900])
def test_truncated_image_is_unreadable(tmp_path, length):
    path = save_image(tmp_path / "a.jpg", IMAGE)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(UnreadableError, match=r"a\.jpg"):
        images.read_image(path)


def test_image_over_max_pixels_is_unreadable(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(UnreadableError, match="96×64"):
        images.read_image(save_image(tmp_path / "a.png", IMAGE))


@pytest.mark.parametrize(("colour", "scale"), [((1, 1, 1), 1), ((255, 255, 255), 1), ((0, 0, 200), 1), ((255,) * 3, 2)])
def test_binarise_mask_accepts_any_colour_and_scale(colour, scale):
    expected = np.zeros((20, 30), bool)
    expected[4:10, 6:20] = True
    image = (np.kron(expected, np.ones((scale, scale)))[..., None] * colour).astype(np.uint8)
    assert np.array_equal(images.binarise_mask(image, 25, expected.shape), expected)


@pytest.mark.parametrize("colour", [(255, 255, 255), (0, 0, 0), (255, 0, 0)])
def test_mask_is_read_from_alpha_channel(tmp_path, colour):
    expected = np.eye(8, dtype=bool)
    layer = np.dstack([np.full((8, 8, 3), colour), 255 * expected]).astype(np.uint8)
    assert np.array_equal(images.read_mask_image(save_image(tmp_path / "a.png", layer)).any(axis=2), expected)


def test_opaque_black_mask_is_empty(tmp_path):
    assert not images.read_mask_image(save_image(tmp_path / "empty.png", np.zeros((8, 8, 3), np.uint8))).any()


def test_transparent_pixels_are_read_as_white(tmp_path):
    opaque = IMAGE[..., :1] > 128
    image = images.read_image(save_image(tmp_path / "a.png", np.dstack([IMAGE, opaque * np.uint8(255)])))
    assert np.array_equal(image, np.where(opaque, IMAGE, 255))


def test_difference_mask_thresholds_greyscale_difference():
    source = np.full((1, 3, 3), 100, np.uint8)
    fake = np.array([[[125] * 3, [74] * 3, [100, 100, 255]]], np.uint8)  # blue has weight 0.114 in greyscale
    assert images.compute_difference_mask(fake, source).tolist() == [[False, True, False]]


@pytest.mark.parametrize("suffix", images.WRITABLE_FORMATS)
def test_synthetic_marker_changes_only_metadata(tmp_path, suffix):
    marked, unmarked = tmp_path / f"a{suffix}", tmp_path / f"b{suffix}"
    images.write_image(marked, IMAGE, synthetic=True)
    images.write_image(unmarked, IMAGE)
    assert b"digitalsourcetype/compositeWithTrainedAlgorithmicMedia" in Image.open(marked).info["xmp"]
    assert not Image.open(unmarked).info.get("xmp")
    assert np.array_equal(images.read_image(marked), images.read_image(unmarked))


def test_icc_profile_is_applied(tmp_path):
    srgb = ImageCms.createProfile("sRGB")
    profile = bytearray(ImageCms.ImageCmsProfile(srgb).tobytes())
    red, green = (struct.unpack_from(">I", profile, profile.index(tag) + 4)[0] for tag in (b"rXYZ", b"gXYZ"))
    profile[red : red + 20], profile[green : green + 20] = profile[green : green + 20], profile[red : red + 20]
    swapped = create_colour_chart(64, 8)[..., [1, 0, 2]]  # the profile swaps the red and green primaries
    assert compute_chart_error(read_image(save_image(tmp_path / "a.png", swapped, icc_profile=bytes(profile)))) <= 1


def test_corrupt_icc_profile_is_ignored(tmp_path):
    assert (
        compute_chart_error(
            read_image(save_image(tmp_path / "b.png", create_colour_chart(64, 8), icc_profile=b"damaged"))
        )
        == 0
    )


READ_WITH_MEMORY_LIMIT = """
import resource, sys
from forgery.errors import UnreadableError
from forgery.media import images, video
resource.setrlimit(resource.RLIMIT_DATA, (2**30,) * 2)
for read, path in zip([images.read_image, video.probe_video], sys.argv[1:]):
    try:
        read(path)
    except UnreadableError as error:
        print(error)
"""


@pytest.mark.parametrize("size", [7000, 15_000, 60_000])
def test_animated_image_is_limited_to_video_frame_size(tmp_path, size):
    first_frame, second_frame = (Image.new("L", (2, 2), level) for level in (0, 255))
    first_frame.save(path := tmp_path / "a.gif", save_all=True, append_images=[second_frame])
    content = path.read_bytes()
    path.write_bytes(content[:6] + struct.pack("<HH", size, size) + content[10:])
    with pytest.raises(UnreadableError, match="8K"):
        images.read_animation_durations(path)


def test_oversized_files_are_rejected_before_decoding(tmp_path):
    png_bytes = bytearray(save_image(tmp_path / "a.png", create_texture(0)).read_bytes())
    png_bytes[16:24] = struct.pack(">II", 40_000, 40_000)
    png_bytes[29:33] = struct.pack(">I", zlib.crc32(png_bytes[12:29]))
    (tmp_path / "a.png").write_bytes(png_bytes)
    (tmp_path / "a.avi").write_bytes(b"YUV4MPEG2 W16000 H9000 F25:1 C420\nFRAME\n")
    arguments = [sys.executable, "-c", READ_WITH_MEMORY_LIMIT, tmp_path / "a.png", tmp_path / "a.avi"]
    output = subprocess.check_output(arguments, text=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    assert re.search("40000×40000.*250,000,000", output) and re.search("16000×9000.*8K", output)


def test_float_tiff_is_scaled_to_uint8(tmp_path):
    grey = create_texture(0)[..., 0]
    assert np.array_equal(read_image(save_image(tmp_path / "a.tif", grey / np.float32(255)))[..., 0], grey)


def test_float_tiff_outside_unit_range_is_unreadable(tmp_path):
    grey = create_texture(0)[..., 0]
    with pytest.raises(UnreadableError, match="0 to 1"):
        read_image(save_image(tmp_path / "b.tif", grey * np.float32(40)))
