"""Quality flags, which withhold the verdict on a face with too little detail."""

import cv2
import numpy as np

from forgery.faces import boxes
from forgery.faces.crop import crop_image

# Below either limit, a detector tuned on sharp photographs had a false-alarm rate above 20%.
MIN_FACE_SIZE = 64
MIN_SHARPNESS = 0.23
SHARPNESS_CROP_SIZE = 96
MIN_BRIGHTNESS = 24  # for the 95th percentile of a crop's pixels, from 0 to 255
FLAG_DESCRIPTIONS = {
    "uncertain": "neither clearly real nor clearly fake",
    "too_small": "too small to judge",
    "too_blurred": "too blurred to judge",
    "too_dark": "too dark to judge",
    "too_few_frames": "seen in too few frames to judge",
    "unfamiliar": "unlike the faces that set the threshold",
}


def compute_sharpness(image: np.ndarray, box: np.ndarray) -> float:
    """Return the ratio of fine to coarse contrast in `box`, which is invariant to exposure and skin colour."""
    grey = cv2.cvtColor(crop_image(image, box, SHARPNESS_CROP_SIZE).astype(np.float32), cv2.COLOR_RGB2GRAY)
    fine, medium, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.7, 1.4, 5))
    return float((fine - medium).std() / ((medium - coarse).std() + 0.1))


def compute_quality_flags(image: np.ndarray, box: np.ndarray, crop: np.ndarray) -> list[str]:
    conditions = {
        "too_small": boxes.compute_longer_side(box) < MIN_FACE_SIZE,
        "too_blurred": compute_sharpness(image, box) < MIN_SHARPNESS,
        "too_dark": np.percentile(crop[::4, ::4].max(axis=2), 95) < MIN_BRIGHTNESS,
    }
    return [flag for flag, is_set in conditions.items() if is_set]


def describe_missing_verdict(flags: list[str]) -> str:
    return " and ".join(FLAG_DESCRIPTIONS[flag] for flag in flags) or "the model has no threshold"
