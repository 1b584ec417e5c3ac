"""Colour-based segmentation of occluders such as microphones, sunglasses and hair. Bare hands are not detected."""

import cv2
import numpy as np

from forgery.faces.morphable import MOUTH
from forgery.faces.reconstruct import ReconstructedFace

# Thresholds on the difference from the skin colour, in log space.
HUE_THRESHOLD, LIP_HUE_THRESHOLD, DARKNESS_THRESHOLD = 0.42, 0.9, 1.35
MIN_THICKNESS_FRACTION = 0.085  # of `face_size`; brows, lashes and nostrils are thinner
MAX_OCCLUDED_FRACTION = 0.45  # of the face area; above it, the skin colour estimate is unreliable


def segment_occluders(face: ReconstructedFace) -> np.ndarray:
    """Return an (H, W) boolean mask of occluders, which can include the background around `face`."""
    rendering = face.rendering
    log_colours = np.log(cv2.GaussianBlur(face.image, (0, 0), 0.004 * rendering.face_size) + 0.03)
    difference = log_colours - np.median(log_colours[rendering.skin], axis=0)
    brightness = difference.mean(axis=2)
    hue = np.linalg.norm(difference - brightness[..., None], axis=2)
    hue_threshold = np.where(rendering.segments == 1 + MOUTH, LIP_HUE_THRESHOLD, HUE_THRESHOLD)
    outlier_score = np.maximum(hue / hue_threshold, -brightness / DARKNESS_THRESHOLD)
    kernel = cv2.getStructuringElement(
        cv2.MORPH_ELLIPSE, (2 * round(MIN_THICKNESS_FRACTION * rendering.face_size / 2) + 1,) * 2
    )
    thick_regions = cv2.morphologyEx((outlier_score > 1).view(np.uint8), cv2.MORPH_OPEN, kernel)
    mask = (cv2.dilate(thick_regions, kernel) > 0) & (outlier_score > 0.7)  # add adjacent thin and lower-scoring pixels
    return mask if mask[rendering.mask].mean() < MAX_OCCLUDED_FRACTION else np.zeros_like(mask)
