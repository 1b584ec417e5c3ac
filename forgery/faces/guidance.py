"""The generators' guidance images: PNCC, segments, parsing map and colour map. All are RGB in [0, 1]."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from forgery.faces import landmark_indices
from forgery.faces.morphable import SKIN, FaceModel, FaceParameters
from forgery.faces.raster import rasterise_mesh

Guidance = Literal["pncc", "segments", "parsing"]
SEGMENT_COLOURS = np.array([[0, 0, 0], [0.5, 0.5, 0.5], [1, 0, 0], [0, 1, 0], [0, 0, 1]], np.float32)


@dataclass(frozen=True)
class Rendering:
    pncc: np.ndarray  # (H, W, 3); black in the open eyes and mouth
    segments: np.ndarray  # (H, W) 0 for the background, else 1 + the region
    depth: np.ndarray  # (H, W) in pixels; larger is nearer
    landmarks: np.ndarray  # (68, 2)

    @property
    def mask(self) -> np.ndarray:
        return self.segments > 0

    @property
    def skin(self) -> np.ndarray:
        return self.segments == 1 + SKIN

    @property
    def facial_components(self) -> np.ndarray:
        return self.segments > 1 + SKIN

    @property
    def openings(self) -> np.ndarray:
        """Return the mask of the eyeballs and the inner mouth."""
        return self.mask & ~self.pncc.any(axis=2)

    @property
    def face_size(self) -> float:
        """Return the square root of the face's area, in pixels."""
        return float(np.sqrt(np.count_nonzero(self.segments)))

    def flip_horizontally(self) -> "Rendering":
        """Return the rendering of the mirrored face. The PNCC's blue channel is x, so it is inverted on the skin."""
        pncc = cv2.flip(self.pncc, 1)
        is_skin = cv2.cvtColor(pncc, cv2.COLOR_RGB2GRAY) > 0
        pncc[..., 2] = is_skin - pncc[..., 2]
        landmarks = self.landmarks[landmark_indices.MIRRORED] * [-1, 1] + [len(pncc), 0]
        return Rendering(pncc, cv2.flip(self.segments, 1), cv2.flip(self.depth, 1), landmarks)

    def get_guide(self, guidance: Guidance) -> np.ndarray:
        if guidance == "parsing":
            return draw_parsing_map(self.landmarks, len(self.segments))
        return self.pncc if guidance == "pncc" else SEGMENT_COLOURS[self.segments]


def render_face(model: FaceModel, face: FaceParameters, size: int) -> Rendering:
    vertices = model.project_vertices(face)
    raster = rasterise_mesh(vertices, model.triangles, model.ncc, size)
    # The appended entry is selected by the background's triangle index, -1.
    raster.values[np.append(model.fill_triangles, False).take(raster.triangle)] = 0
    segments = np.append(model.triangle_regions + 1, np.uint8(0)).take(raster.triangle)
    return Rendering(raster.values, segments, raster.depth, vertices[model.landmarks68, :2])


def draw_parsing_map(landmarks: np.ndarray, size: int) -> np.ndarray:
    """Draw the sparse guide of the paper's ablation: convex hulls of the 68 `landmarks`."""
    canvas = np.zeros((size, size, 3), np.float32)
    layers = [
        (np.arange(68), (0.5, 0.5, 0.5)),
        (landmark_indices.LEFT_BROW, (1, 1, 0)),
        (landmark_indices.RIGHT_BROW, (1, 1, 0)),
        (landmark_indices.LEFT_EYE, (1, 0, 0)),
        (landmark_indices.RIGHT_EYE, (1, 0, 0)),
        (landmark_indices.NOSE, (0, 1, 0)),
        (landmark_indices.LIPS, (0, 0, 1)),
        (landmark_indices.INNER_LIPS, (0, 1, 1)),
    ]
    for indices, colour in layers:
        fill_hull(canvas, landmarks[indices], colour)
    return canvas


def fill_hull(canvas: np.ndarray, points: np.ndarray, colour: tuple[float, ...]) -> None:
    cv2.fillConvexPoly(canvas, cv2.convexHull(((points - 0.5) * 16).round().astype(np.int32)), colour, shift=4)


def compute_colour_map(image: np.ndarray, rendering: Rendering) -> np.ndarray:
    """Return ABM's C_t (Section III-D): the face with eyes, nose and mouth replaced by dilated skin."""
    colours = image * rendering.skin[..., None]
    is_filled = rendering.skin.copy()
    kernel = np.ones((2 * (len(image) // 48) + 3,) * 2, np.uint8)
    while (
        frontier := rendering.facial_components & ~is_filled & (cv2.dilate(is_filled.view(np.uint8), kernel) > 0)
    ).any():
        colours[frontier] = cv2.dilate(colours, kernel)[frontier]
        is_filled |= frontier
    return colours
