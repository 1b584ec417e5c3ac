"""The blending baselines that ABM is compared with (Fig. 11). Images are float RGB in [0, 1]."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from forgery.generation.inputs import to_uint8


def blend_paste(face: np.ndarray, target: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return np.where(mask[..., None], face, target)


def blend_adain(face: np.ndarray, target: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Match each channel of `face` to the mean and standard deviation of `target` inside `mask`."""
    face_pixels, target_pixels = face[mask], target[mask]
    return blend_paste(
        (face - face_pixels.mean(axis=0)) / (face_pixels.std(axis=0) + 1e-6) * target_pixels.std(axis=0)
        + target_pixels.mean(axis=0),
        target,
        mask,
    )


def blend_histogram(face: np.ndarray, target: np.ndarray, mask: np.ndarray) -> np.ndarray:
    result = target.copy()
    result[mask] = np.take_along_axis(np.sort(target[mask], axis=0), face[mask].argsort(axis=0).argsort(axis=0), axis=0)
    return result


def blend_poisson(mode: int, face: np.ndarray, target: np.ndarray, mask: np.ndarray) -> np.ndarray:
    # OpenCV ignores the outermost pixels, and positions the mask's bounding box by its centre.
    padded_images = (
        np.pad(to_uint8(image), ((4, 4), (4, 4), (0, 0)), mode="edge") for image in (_extend_face(face, mask), target)
    )
    padded_mask = np.pad(mask.view(np.uint8) * np.uint8(255), 4)
    left, top, width, height = cv2.boundingRect(padded_mask)
    cloned = cv2.seamlessClone(*padded_images, padded_mask, (left + width // 2, top + height // 2), mode)
    return blend_paste(cloned[4:-4, 4:-4] / np.float32(255), target, mask)


def _extend_face(face: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Dilate `face` beyond `mask`, so that the edge to the black background is not cloned as a gradient."""
    return blend_paste(face, cv2.dilate(face, np.ones((5, 5), np.uint8)), mask)


BASELINES: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]] = {
    "paste": blend_paste,
    "adain": blend_adain,
    "histogram": blend_histogram,
    "poisson_normal": partial(blend_poisson, cv2.NORMAL_CLONE),
    "poisson_mixed": partial(blend_poisson, cv2.MIXED_CLONE),
    "poisson_mono": partial(blend_poisson, cv2.MONOCHROME_TRANSFER),
}
