"""A forged crop, and its compositing into the full image."""

from typing import NamedTuple

import cv2
import numpy as np

from forgery.faces import boxes
from forgery.faces.align import Similarity
from forgery.faces.crop import project_crop_to_image
from forgery.faces.reconstruct import ReconstructedFace
from forgery.faces.warp import apply_flow
from forgery.generation.inputs import to_uint8


class ForgedCrop(NamedTuple):
    """A forged crop with its per-pixel blending weight."""

    image: np.ndarray
    weight: np.ndarray
    flow: np.ndarray | None = None  # background motion; applied at full resolution to preserve sharpness

    def composite_onto_image(
        self, image: np.ndarray, window: np.ndarray, roll: float = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the uint8 `image` with this crop blended in at `window`, and the mask of modified pixels."""
        bounds = boxes.create_square(
            boxes.compute_centre(window),
            boxes.compute_longer_side(window) * (abs(np.cos(roll)) + abs(np.sin(roll))) + 16,
        )
        left, top, right, bottom = bounds.clip(min=0).astype(int)  # pixels outside are only copied
        roi = np.s_[top:bottom, left:right]
        result, mask = image.copy(), np.zeros(image.shape[:2], bool)
        result[roi], mask[roi] = self._composite_region(image[roi], window - [left, top, left, top], roll)
        return result, mask

    def _composite_region(self, image: np.ndarray, window: np.ndarray, roll: float) -> tuple[np.ndarray, np.ndarray]:
        weight = project_crop_to_image(self.weight, window, image.shape, roll, smooth=True)
        mask, background = weight > 0, image
        if self.flow is not None:
            crop_to_image = Similarity(boxes.compute_longer_side(window) / len(self.flow) * np.exp(1j * roll), 0)
            flow = project_crop_to_image(
                crop_to_image(self.flow).astype(np.float32), window, image.shape, roll, smooth=True
            )
            mask, background = mask | (np.abs(flow).max(axis=2) > 0.25), apply_flow(image, flow)
        foreground = project_crop_to_image(to_uint8(self.image), window, image.shape, roll)
        return cv2.copyTo(
            cv2.blendLinear(foreground, background, weight, 1 - weight), mask.view(np.uint8), image.copy()
        ), mask

    def composite_onto_crop(self, face: ReconstructedFace) -> tuple[np.ndarray, np.ndarray]:
        return self.composite_onto_image(to_uint8(face.image), np.array([0, 0, *face.image.shape[:2]], float))
