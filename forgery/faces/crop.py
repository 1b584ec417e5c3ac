"""Face cropping, shared by training, testing and prediction."""

import math
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from PIL import Image

from forgery.faces import boxes
from forgery.faces.align import Similarity, create_rotation
from forgery.media.images import downscale_image

Landmarks = Literal["tddfa", "mediapipe", "fan", "none"]


@dataclass(frozen=True)
class CropConfig:
    """The parameters that convert a file to a model input. They are stored in the checkpoint."""

    size: int
    margin: float = 1.3  # the crop's size divided by the face box's longer side
    landmarks: Landmarks = "tddfa"  # with "none", each image is already a face crop
    around: Literal["box", "landmarks", "upright_box"] = "box"  # "upright_box" removes the face's roll
    template: list[list[float]] | None = None  # five points in crop coordinates; overrides `margin`
    frames: int = 1  # frames per sample; more than 1 is a clip
    stride: int = 1  # the index step between a clip's frames
    extras: tuple[Literal["landmarks"], ...] = ()  # additional inputs, passed to the model by keyword

    @property
    def is_aligned(self) -> bool:
        return self.around == "upright_box"

    @property
    def is_clip(self) -> bool:
        return self.frames > 1

    @property
    def image_shape(self) -> tuple[int, ...]:
        """Return the array shape of one sample."""
        frame_shape = (self.size, self.size, 3)
        return (self.frames, *frame_shape) if self.is_clip else frame_shape

    @property
    def cache_key(self) -> str:
        """Return a key of all fields that determine the crops' pixels. It names cached data, so its format is fixed."""
        key = (
            f"CropRecipe(size={self.size}, margin={self.margin}, landmarks={self.landmarks!r}, around={self.around!r})"
        )
        return f"{key} {self.template} {self.frames} {self.stride}" if self.template or self.is_clip else key

    @property
    def has_precise_openings(self) -> bool:
        """Return whether the landmarks measure eye and mouth openings accurately."""
        return self.landmarks == "mediapipe"

    def expand_box(self, box: np.ndarray) -> np.ndarray:
        """Return the crop window for the face `box`."""
        if self.landmarks == "none":
            return box
        return boxes.create_square(boxes.compute_centre(box), boxes.compute_longer_side(box) * self.margin)

    def compute_crop_window(self, box: np.ndarray, points: np.ndarray, roll: float) -> tuple[np.ndarray, float]:
        """Return the crop window and its roll for the face with this `box` and these five `points`."""
        if not self.template or not np.isfinite(points).all():
            return self.expand_box(box), roll
        crop_to_image = Similarity.fit(points, np.array(self.template)).inverse
        window = boxes.create_square(
            crop_to_image(np.full(2, self.size / 2)), self.size * abs(crop_to_image.scaled_rotation)
        )
        return window, float(np.angle(crop_to_image.scaled_rotation))


def crop_image(image: np.ndarray, window: np.ndarray, size: int, roll: float = 0) -> np.ndarray:
    """Return `window`, rotated by `roll` about its centre, antialiased at `size` × `size`. Borders are replicated."""
    if roll:
        return _crop_rotated_window(image, window, size, roll)
    height, width = image.shape[:2]
    radius = math.ceil(2 * max(boxes.compute_longer_side(window) / size, 1))  # of the bicubic filter
    left, top = (math.floor(value) - radius for value in window[:2])
    right, bottom = (math.ceil(value) + radius for value in window[2:])
    x0, y0 = min(max(left, 0), width - 1), min(max(top, 0), height - 1)
    visible_region = image[y0 : max(bottom, y0 + 1), x0 : max(right, x0 + 1)]
    left, top = min(left, x0), min(top, y0)
    border = (
        y0 - top,
        max(bottom - y0 - visible_region.shape[0], 0),
        x0 - left,
        max(right - x0 - visible_region.shape[1], 0),
    )
    patch = Image.fromarray(cv2.copyMakeBorder(visible_region, *border, cv2.BORDER_REPLICATE))
    return np.array(patch.resize((size, size), Image.Resampling.BICUBIC, tuple(window - [left, top, left, top])))


def _crop_rotated_window(image: np.ndarray, window: np.ndarray, size: int, roll: float) -> np.ndarray:
    """Crop a rotated `window`. It is warped at no more than 2 × `size`, which is fast and loses no output detail."""
    downscale_factor = boxes.compute_longer_side(window) / (2 * size)
    if downscale_factor > 1:
        image = crop_image(
            image, boxes.create_square(boxes.compute_centre(window), 1.5 * boxes.compute_longer_side(window)), 3 * size
        )
        window = boxes.create_square(np.full(2, 1.5 * size), 2 * size)
    warp_size = max(math.ceil(boxes.compute_longer_side(window)), size)
    matrix = _compute_crop_to_image_matrix(window, (warp_size, warp_size), roll)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    upright = cv2.warpAffine(image, matrix, (warp_size, warp_size), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return np.array(Image.fromarray(upright).resize((size, size), Image.Resampling.BICUBIC))


def crop_image_fast(image: np.ndarray, window: np.ndarray, size: int, roll: float = 0) -> np.ndarray:
    """Approximate `crop_image` with a faster filter, for networks that locate a face and ignore its texture."""
    matrix = _compute_crop_to_image_matrix(window, (2 * size, 2 * size), roll)
    downscale_factor = 2 ** max(math.floor(math.log2(boxes.compute_longer_side(window) / (2 * size)) + 0.5), 0)
    if (
        1 < downscale_factor <= min(image.shape[:2])
    ):  # warping alone would alias, so downscale the window's neighbourhood first
        neighbourhood = (
            boxes.create_square(boxes.compute_centre(window), 1.5 * boxes.compute_longer_side(window)).reshape(2, 2)
            // downscale_factor
        )
        grid_size = np.array(image.shape[1::-1]) // downscale_factor
        first_cell, last_cell = neighbourhood.astype(int).clip(0, grid_size - 1)
        (left, top), (right, bottom) = first_cell * downscale_factor, (last_cell + 1) * downscale_factor
        image = downscale_image(image[top:bottom, left:right], tuple(last_cell + 1 - first_cell))
        matrix = np.c_[matrix[:, :2] / downscale_factor, (matrix[:, 2] + 0.5) / downscale_factor - 0.5 - first_cell]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    supersampled = cv2.warpAffine(image, matrix, (2 * size, 2 * size), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return downscale_image(supersampled, (size, size))


def _compute_crop_to_image_matrix(window: np.ndarray, shape: tuple[int, ...], roll: float) -> np.ndarray:
    """Return the (2, 3) matrix from crop pixels to image pixels. OpenCV's coordinates are pixel centres."""
    scale = (window[2:] - window[:2]) / shape[1::-1]
    rotation = create_rotation(boxes.compute_centre(window), roll)
    return np.c_[rotation.matrix[:, :2] * scale, rotation(window[:2] + scale / 2) - 0.5]


def to_image_coordinates(points: np.ndarray, window: np.ndarray, size: int, roll: float = 0) -> np.ndarray:
    return create_rotation(boxes.compute_centre(window), roll)(window[:2] + points * (window[2:] - window[:2]) / size)


def to_crop_coordinates(points: np.ndarray, window: np.ndarray, size: int, roll: float = 0) -> np.ndarray:
    return (
        (create_rotation(boxes.compute_centre(window), -roll)(points) - window[:2]) * size / (window[2:] - window[:2])
    )


def project_crop_to_image(
    crop: np.ndarray, window: np.ndarray, shape: tuple[int, ...], roll: float = 0, smooth: bool = False
) -> np.ndarray:
    """Invert `crop_image`: draw `crop` at `window` on a black image of `shape`.

    With `smooth`, interpolation is bilinear and never overshoots.
    """
    matrix = _compute_crop_to_image_matrix(window, crop.shape, roll)
    return cv2.warpAffine(crop, matrix, (shape[1], shape[0]), flags=cv2.INTER_LINEAR if smooth else cv2.INTER_CUBIC)


def project_map_to_image(
    coarse_map: np.ndarray, window: np.ndarray, shape: tuple[int, ...], roll: float = 0
) -> np.ndarray:
    """Upsample `coarse_map` to fill `window` up to its edge, in an array of `shape` that is zero elsewhere."""
    map_size = int(np.clip(boxes.compute_longer_side(window), 16, 512))
    return project_crop_to_image(
        cv2.resize(coarse_map.astype(np.float32), (map_size, map_size)), window, shape, roll, smooth=True
    )
