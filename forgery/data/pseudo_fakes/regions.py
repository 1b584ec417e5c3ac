"""Feathered, irregular masks over a face or a facial component, which imitate hand-drawn editing masks."""

import cv2
import numpy as np

from forgery.faces import boxes, landmark_indices
from forgery.faces.guidance import fill_hull

FACE = np.arange(68)
LEFT_EYE = np.r_[landmark_indices.LEFT_BROW, landmark_indices.LEFT_EYE]
RIGHT_EYE = np.r_[landmark_indices.RIGHT_BROW, landmark_indices.RIGHT_EYE]


def sample_region_mask(
    landmarks: np.ndarray, indices: np.ndarray, size: int, rng: np.random.Generator, padding: float | None = None
) -> np.ndarray:
    """Return the convex hull of `landmarks[indices]`, elastically warped, eroded and feathered.

    The mask has shape (`size`, `size`) and range [0, 1]. `padding` dilates the hull by that fraction of the face size.
    """
    face_size, points = boxes.compute_longer_side(boxes.compute_bounds(landmarks)), landmarks[indices]
    if padding is None and len(indices) < len(FACE):  # manual edits include skin around a component
        padding = rng.uniform(0.08, 0.12)
    if padding:
        unit_circle = np.exp(2j * np.pi * np.arange(8) / 8).view(float).reshape(8, 2)
        points = (points[:, None] + unit_circle * face_size * padding).reshape(-1, 2)
    mask = np.zeros((size, size), np.float32)
    fill_hull(mask, points, (1,))
    displacement = cv2.resize(rng.normal(0, 0.015 * face_size, (6, 6, 2)).astype(np.float32), (size, size))
    mask = cv2.remap(mask, displacement, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP)
    mask = cv2.erode(mask, np.ones((2 * int(rng.uniform(0, 0.03) * face_size) + 1,) * 2, np.uint8))
    return cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.01, 0.03) * face_size).clip(0, 1)
