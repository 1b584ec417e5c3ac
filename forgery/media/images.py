"""Images as upright RGB uint8 arrays (H, W, 3), and masks as boolean arrays (H, W)."""

import io
import struct
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageSequence, PngImagePlugin

from forgery.errors import SizeLimitError, UnreadableError, UserError
from forgery.media.files import is_video
from forgery.storage.files import require_file, write_atomically

MAX_PIXELS = 250_000_000
MAX_FRAME_PIXELS = 8192 * 4608  # for videos and animated images
_OPEN_LOCK = Lock()

SYNTHETIC_SOURCE_TYPE = "http://cv.iptc.org/newscodes/digitalsourcetype/compositeWithTrainedAlgorithmicMedia"
SYNTHETIC_XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description rdf:about="" xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/">'
    f"<Iptc4xmpExt:DigitalSourceType>{SYNTHETIC_SOURCE_TYPE}</Iptc4xmpExt:DigitalSourceType>"
    "</rdf:Description></rdf:RDF></x:xmpmeta>"
)
ORIENTATIONS = dict(zip(range(2, 9), map(Image.Transpose, [0, 3, 1, 5, 4, 6, 2]), strict=True))  # EXIF's to Pillow's
AXIS_SWAPPING_TRANSPOSES = [ORIENTATIONS[orientation] for orientation in (5, 6, 7, 8)]
PILLOW_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, Image.DecompressionBombError)
WRITABLE_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}


def read_image(path: str | Path | BinaryIO) -> np.ndarray:
    """Read `path` as displayed: EXIF orientation applied, converted to sRGB, and composited over white."""
    with _open_image(path) as image:
        return to_display_rgb(image)


def to_display_rgb(image: Image.Image) -> np.ndarray:
    return _composite_over(
        "white", _convert_to_srgb(_normalise_orientation_and_depth(image), image.info.get("icc_profile"))
    )


def read_mask_image(path: str | Path, image_path: str | Path | None = None) -> np.ndarray:
    """Read the mask at `path` as RGB. Transparent pixels are 0; a black shape on transparency reads as white.

    A mask with the aspect of the stored pixels of `image_path` was drawn on those, so it gets that image's EXIF
    orientation.
    """
    with _open_image(path) as mask_file:
        mask = _normalise_orientation_and_depth(mask_file)
        if image_path and not _get_exif_transpose(mask_file):
            with _open_image(image_path, load=False) as image_file:
                has_stored_aspect = (mask.width - mask.height) * (image_file.width - image_file.height) > 0
                if has_stored_aspect and (transpose := _get_exif_transpose(image_file)) in AXIS_SWAPPING_TRANSPOSES:
                    mask = mask.transpose(transpose)
        pixels = _composite_over("black", mask)
        if pixels.any() or (inverted := 255 - _composite_over("white", mask)).all():
            return pixels
        return inverted


def _composite_over(background_colour: str, image: Image.Image) -> np.ndarray:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, background_colour), image.convert("RGBA"))
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


@contextmanager
def _open_image(file: str | Path | BinaryIO, load: bool = True) -> Iterator[Image.Image]:
    path = file if isinstance(file, str | Path) else "the image"
    if isinstance(file, str | Path):
        require_file(file)
    try:
        if isinstance(file, str | Path):  # opening an animated PNG can allocate its canvas
            _validate_image_size(path, *_read_png_size(Path(file)))
        with _open_with_raised_size_limit(file) as image:
            _validate_image_size(path, *image.size)
            if load:
                image.load()  # Pillow applies a TIFF's orientation on load
            yield image
    except Image.DecompressionBombError as error:
        raise SizeLimitError(f"{path}: is over {MAX_PIXELS:,} pixels, the size limit, or a frame is over 8K") from error
    except PILLOW_ERRORS as error:
        raise UnreadableError(f"{path}: not a readable image ({error})") from error


def _validate_image_size(path: str | Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise SizeLimitError(f"{path}: {width}×{height} is over {MAX_PIXELS:,} pixels, the size limit")


def _read_png_size(path: Path) -> tuple[int, int]:
    """Return the width and height in the PNG header of `path`, or (0, 0) if it has none."""
    with path.open("rb") as file:
        header = file.read(24)
    return struct.unpack(">II", header[16:]) if len(header) == 24 and header[12:16] == b"IHDR" else (0, 0)


def _open_with_raised_size_limit(file: str | Path | BinaryIO) -> Image.Image:
    """Open `file` with `Image.MAX_IMAGE_PIXELS` raised, because its default rejects 200-megapixel phone images.

    It is not disabled, because opening a GIF can allocate its canvas. It is process-wide, so it is restored afterwards.
    """
    with _OPEN_LOCK, warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        if "HEIF" not in Image.OPEN:
            pillow_heif.register_heif_opener()
        previous_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            return Image.open(file)
        finally:
            Image.MAX_IMAGE_PIXELS = previous_limit


def _get_exif_transpose(image: Image.Image) -> Any:
    """Return the transpose for `image`'s EXIF orientation. Pillow's `exif_transpose` fails on mistyped tags."""
    return ORIENTATIONS.get(image.getexif().get(ExifTags.Base.Orientation, 1))


def _normalise_orientation_and_depth(image: Image.Image) -> Image.Image:
    """Apply the EXIF orientation and scale to 8 bits. Pillow's `convert` would clip 16-bit and float greyscale."""
    transpose = _get_exif_transpose(image)
    oriented = image if transpose is None else image.transpose(transpose)
    if not oriented.mode.startswith(("I", "F")):
        return oriented
    values, max_value = np.asarray(oriented), 1 if oriented.mode == "F" else 65535
    if not (-0.01 * max_value <= values.min() and values.max() <= 1.01 * max_value):
        raise ValueError(f"expected pixel values from 0 to {max_value}, got {values.min()} to {values.max()}")
    if oriented.mode == "F":
        return Image.fromarray((values.clip(0, 1) * 255).round().astype(np.uint8))
    # A mask may store 8-bit values in a 16-bit file.
    return Image.fromarray((values >> 8 if values.max() > 255 else values).astype(np.uint8))


def _convert_to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    mode = image.mode if image.mode in ("CMYK", "L") else "RGBA" if image.has_transparency_data else "RGB"
    transform = _build_srgb_transform(profile, mode) if profile else None
    return transform.apply(image.convert(mode)) if transform else image


@lru_cache(maxsize=8)
def _build_srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return None if `profile` is sRGB, corrupt or incompatible with `mode`; image viewers ignore those too."""
    try:
        source_profile = ImageCms.getOpenProfile(io.BytesIO(profile))
        if ImageCms.getProfileDescription(source_profile).startswith("sRGB IEC61966"):
            return None
        return ImageCms.buildTransform(
            source_profile, ImageCms.createProfile("sRGB"), mode, "RGBA" if mode == "RGBA" else "RGB"
        )
    except ImageCms.PyCMSError:
        return None


def is_display_ready(path: str | Path) -> bool:
    """Return whether the image at `path` has no ICC profile, no EXIF data and no 32-bit mode."""
    try:
        with _open_image(path, load=False) as image:
            return not image.info.get("icc_profile") and "exif" not in image.info and image.mode not in ("I", "F")
    except UnreadableError:
        return False


def is_video_or_animation(path: str | Path) -> bool:
    """Return whether `path` is a video or an animated image. TIFF pages and camera previews are not frames."""
    if is_video(path):
        return True
    with _open_image(path, load=False) as image:
        return image.format in ("GIF", "PNG", "WEBP", "AVIF") and getattr(image, "is_animated", False)


def validate_frame_size(path: str | Path, width: int, height: int) -> None:
    if width * height > MAX_FRAME_PIXELS:
        raise SizeLimitError(f"{path}: {width}×{height} is larger than 8K ({MAX_FRAME_PIXELS:,} pixels)")


def read_animation_durations(path: str | Path) -> list[float]:
    """Return the duration in seconds of each frame of the animated image at `path`."""
    durations = []
    with _open_image(path, load=False) as image:
        for frame in ImageSequence.Iterator(image):
            validate_frame_size(path, *frame.size)  # any frame of a GIF can enlarge the canvas
            frame.load()  # WebP sets the duration on load
            durations.append((frame.info.get("duration") or 100) / 1000)  # browsers treat 0 as 100 ms
    return durations


def read_animation_frames(path: str | Path, indices: Iterable[int]) -> Iterator[np.ndarray]:
    with _open_image(path) as image:
        for index in indices:
            image.seek(index)
            yield to_display_rgb(image)


def probe_encoding(path: str | Path) -> tuple[str, float]:
    """Return the actual format of the image at `path`, and its mean JPEG quantiser step (0 for other formats)."""
    with _open_image(path, load=False) as image:
        return str(image.format), float(np.mean(getattr(image, "quantization", {}).get(0, 0)))


def binarise_mask(mask_image: np.ndarray, threshold: int, shape: tuple[int, ...]) -> np.ndarray:
    """Return a mask of where any channel of `mask_image` exceeds `threshold`, resized to `shape`.

    A 0/1 mask is kept.
    """
    intensity = mask_image.max(axis=2)
    mask = intensity > (threshold if intensity.max() > 1 else 0)
    return cv2.resize(mask.astype(np.uint8) * 255, (shape[1], shape[0]), interpolation=cv2.INTER_LINEAR) > 127


def compute_difference_mask(fake: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Return a mask of where the greyscale of |`fake` - `source`| / 255 exceeds 0.1 (detection paper, Section 3.3)."""
    return cv2.cvtColor(cv2.absdiff(fake, source), cv2.COLOR_RGB2GRAY) > 0.1 * 255


def to_png(pixels: np.ndarray) -> bytes:
    """Encode `pixels` losslessly for `from_png`. Other decoders would swap the red and blue channels."""
    return cv2.imencode(".png", pixels)[1].tobytes()


def from_png(data: bytes) -> np.ndarray:
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)


def to_jpeg(image: np.ndarray, quality: int = 90) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def write_image(path: Path, pixels: np.ndarray, *, synthetic: bool = False, quality: int = 95) -> None:
    """Write an RGB image or a mask to `path`. `synthetic` adds an XMP marker and does not change `pixels`."""
    image_format = WRITABLE_FORMATS.get(path.suffix.lower())
    if image_format is None:
        raise UserError(f"{path}: expected an image suffix in {', '.join(WRITABLE_FORMATS)}, got {path.suffix!r}")
    png_info = PngImagePlugin.PngInfo()
    png_info.add(b"sRGB", b"\0")  # untagged JPEG and WebP default to sRGB
    if synthetic:
        png_info.add_itxt("XML:com.adobe.xmp", SYNTHETIC_XMP)
    image = Image.fromarray(pixels.astype(np.uint8) * 255 if pixels.dtype == bool else pixels)
    xmp = SYNTHETIC_XMP.encode() if synthetic else b""
    with write_atomically(path) as temporary_path:
        image.save(temporary_path, image_format, quality=quality, compress_level=1, pnginfo=png_info, xmp=xmp)


def downscale_image(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Approximate an area resize to `size` by repeated halving. OpenCV's INTER_AREA is slow at other ratios."""
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)
