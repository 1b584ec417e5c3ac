"""Boxes, as float arrays [x0, y0, x1, y1] in pixels; the image's top left corner is (0, 0)."""

import numpy as np


def compute_area(box: np.ndarray) -> float:
    return float(np.prod(np.maximum(box[2:] - box[:2], 0)))


def compute_centre(box: np.ndarray) -> np.ndarray:
    return (box[:2] + box[2:]) / 2


def compute_longer_side(box: np.ndarray) -> float:
    return float((box[2:] - box[:2]).max())


def compute_overlap(box_a: np.ndarray, box_b: np.ndarray) -> float:
    """Return the intersection area as a fraction of the smaller box's area."""
    return _compute_intersection_area(box_a, box_b) / max(min(compute_area(box_a), compute_area(box_b)), 1e-9)


def compute_iou(box_a: np.ndarray, box_b: np.ndarray) -> float:
    intersection_area = _compute_intersection_area(box_a, box_b)
    return intersection_area / max(compute_area(box_a) + compute_area(box_b) - intersection_area, 1e-9)


def _compute_intersection_area(box_a: np.ndarray, box_b: np.ndarray) -> float:
    return compute_area(np.concatenate([np.maximum(box_a[:2], box_b[:2]), np.minimum(box_a[2:], box_b[2:])]))


def create_square(centre: np.ndarray, size: float) -> np.ndarray:
    return np.concatenate([centre - size / 2, centre + size / 2])


def compute_bounds(points: np.ndarray) -> np.ndarray:
    return np.concatenate([points.min(axis=0), points.max(axis=0)])


def estimate_face_box(landmarks: np.ndarray) -> np.ndarray:
    """Return a square like a face detector's box, which unlike the 68 `landmarks` includes the forehead."""
    bounds = compute_bounds(landmarks)
    return create_square(
        compute_centre(bounds) - [0, 0.1 * compute_longer_side(bounds)], 1.2 * compute_longer_side(bounds)
    )
