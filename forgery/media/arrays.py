"""Conversion of the Python API's image inputs to RGB arrays."""

import io
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from forgery.errors import UserError
from forgery.media.images import PILLOW_ERRORS, read_image, to_display_rgb

ImageInput = str | Path | bytes | BinaryIO | Image.Image | np.ndarray


class ImageInputError(UserError, ValueError):
    """An input that is not a uint8 RGB or greyscale image. Value range and channel order are never inferred."""


def to_rgb(image: ImageInput) -> np.ndarray:
    """Convert `image` to a uint8 RGB array of shape (H, W, 3)."""
    if isinstance(image, bytes | bytearray):
        return read_image(io.BytesIO(image))
    if isinstance(image, str | Path) or hasattr(image, "read"):
        return read_image(image)  # type: ignore[arg-type]
    if isinstance(image, Image.Image):
        return _convert_pillow_image(image)
    if not isinstance(image, np.ndarray):
        raise ImageInputError(
            f"Expected image to be a path, bytes, a file, a PIL image or a uint8 array, got {type(image).__name__}"
        )
    if image.dtype != np.uint8:
        advice = "If its range is 0 to 1, pass (image * 255).round().astype('uint8')."
        raise ImageInputError(f"Expected an image array of dtype uint8 (0 to 255), got {image.dtype}. {advice}")
    if image.ndim == 3 and image.shape[2] == 4:
        advice = "Pass image[..., 2::-1] for OpenCV's BGRA, or image[..., :3] for RGBA."
        raise ImageInputError(f"Expected an RGB or greyscale image array, got 4 channels. {advice}")
    if image.ndim not in (2, 3) or image.shape[2:] not in ((), (1,), (3,)) or not image.size:
        raise ImageInputError(
            f"Expected an image array of shape (height, width, 3) or (height, width), got {image.shape}"
        )
    return np.ascontiguousarray(np.broadcast_to(np.atleast_3d(image), (*image.shape[:2], 3)))


def _convert_pillow_image(image: Image.Image) -> np.ndarray:
    if not image.width or not image.height:
        raise ImageInputError(f"Expected a non-empty PIL image, got size={image.size}")
    try:
        image.load()
        return to_display_rgb(image)
    except (*PILLOW_ERRORS, AssertionError, AttributeError) as error:  # the last two indicate a closed file
        raise ImageInputError(
            f"The PIL image is truncated, or its file was closed before Image.load() ({error})"
        ) from error
