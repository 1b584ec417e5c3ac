"""Lip and eyelid landmarks from MediaPipe's two networks. 3DDFA_V2's landmarks miss blinks and open closed lips."""

import threading

import cv2
import numpy as np

from forgery.faces import boxes, landmark_indices
from forgery.faces.align import estimate_roll, extract_five_points
from forgery.faces.crop import crop_image_fast, to_image_coordinates
from forgery.hub.assets import EYE_CONTOUR, FACE_MESH

MESH_INPUT_SIZE, EYE_INPUT_SIZE = 192, 64
# The mesh vertices that correspond to landmarks 36 to 67.
MESH_EYE_INDICES = [33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380]
MESH_LIP_INDICES = [61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181, 78, 82, 13, 312, 308, 317, 14, 87]
EYE_CONTOUR_INDICES = [0, 11, 13, 8, 5, 3]  # contour indices of the eye on the image's left
# Fractions of the outer-eye distance.
MAX_CLOSED_EYE_OPENING, MIN_OPEN_EYE_OPENING = 0.04, 0.07  # a closed eye's lashes are detected as a narrow opening
MAX_CLOSED_LIP_OPENING, MIN_WIDE_LIP_OPENING, LIP_OPENING_BIAS = 0.035, 0.12, 0.018


class MediapipeRefiner(threading.local):
    """Each thread loads its own networks, because OpenCV's are not thread-safe."""

    def __init__(self) -> None:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)  # OpenCV 5 warns about its default settings
        self.mesh_network, self.eye_network = (
            cv2.dnn.readNetFromTFLite(str(asset.fetch())) for asset in (FACE_MESH, EYE_CONTOUR)
        )

    def refine_landmarks(self, image: np.ndarray, landmarks: np.ndarray, trust_lips: bool = False) -> np.ndarray:
        """Return `landmarks` with refined eyes and lips. Near a profile, where that fails, they are unchanged.

        Set `trust_lips` for an identity for which `has_closed_lips` has returned True.
        """
        aspect_ratio = _compute_distance(landmarks, 36, 45) / _compute_distance(landmarks, 27, 8)
        refinement_weight = np.interp(aspect_ratio, [0.35, 0.5], [0, 1])
        if not refinement_weight:
            return landmarks
        points = self.predict_mesh_landmarks(image, landmarks)
        eye_distance = _estimate_eye_distance(points)
        for eye, lids in landmark_indices.EYES_WITH_LIDS:
            points[eye] = self._predict_eye_landmarks(image, points[eye], mirror=eye is landmark_indices.RIGHT_EYE)
            eye_opening = landmark_indices.measure_opening(points, lids) / eye_distance
            _scale_opening(points, lids, np.interp(eye_opening, [MAX_CLOSED_EYE_OPENING, MIN_OPEN_EYE_OPENING], [0, 1]))
        lip_opening = landmark_indices.measure_opening(points, landmark_indices.LIP_GAP) / eye_distance
        if trust_lips:  # the mesh underestimates the lip opening, which would hide the teeth
            _scale_opening(
                points, landmark_indices.LIP_GAP, 1 + LIP_OPENING_BIAS / max(lip_opening, 4 * LIP_OPENING_BIAS)
            )
        else:
            wide_opening_score = np.interp(lip_opening, [MIN_WIDE_LIP_OPENING - 0.02, MIN_WIDE_LIP_OPENING], [0, 1])
            _scale_opening(points, landmark_indices.LIP_GAP, max(wide_opening_score, _score_open_mouth(image, points)))
        up_direction = (points[27] - points[8]) / _compute_distance(points, 27, 8)
        points[landmark_indices.LIP_GAP[0]] += landmark_indices.CLOSED_LIPS * eye_distance * up_direction
        return landmarks + refinement_weight * (points - landmarks)

    def has_closed_lips(self, image: np.ndarray, landmarks: np.ndarray) -> bool:
        """Return whether the mesh detects closed lips. For some identities it never does."""
        points = self.predict_mesh_landmarks(image, landmarks)
        return landmark_indices.measure_opening(
            points, landmark_indices.LIP_GAP
        ) < MAX_CLOSED_LIP_OPENING * _estimate_eye_distance(points)

    def predict_mesh_landmarks(self, image: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
        """Return `landmarks` with the mesh's eyes and lips. A second, tighter crop improves open mouths."""
        roll = estimate_roll(extract_five_points(landmarks))
        window = boxes.create_square(
            landmarks[[27, 30, 1, 15, 8]].mean(axis=0), 1.6 * boxes.compute_longer_side(boxes.compute_bounds(landmarks))
        )
        for _ in range(2):
            patch = crop_image_fast(image, window, MESH_INPUT_SIZE, roll)
            mesh = to_image_coordinates(
                _predict_points(self.mesh_network, patch, "conv2d_21"), window, MESH_INPUT_SIZE, roll
            )
            window = boxes.create_square(
                boxes.compute_centre(boxes.compute_bounds(mesh)),
                1.25 * boxes.compute_longer_side(boxes.compute_bounds(mesh)),
            )
        return np.r_[landmarks[:36], mesh[MESH_EYE_INDICES + MESH_LIP_INDICES]]

    def _predict_eye_landmarks(self, image: np.ndarray, points: np.ndarray, mirror: bool) -> np.ndarray:
        eye_axis = (points[3] - points[0]) @ [1, 1j]
        window = boxes.create_square(points[[0, 3]].mean(axis=0), 2.3 * abs(eye_axis))
        roll = float(np.angle(eye_axis))
        patch = crop_image_fast(image, window, EYE_INPUT_SIZE, roll)
        input_patch = patch[:, ::-1] if mirror else patch
        contour = _predict_points(self.eye_network, input_patch, "output_eyes_contours_and_brows")[EYE_CONTOUR_INDICES]
        if mirror:
            contour = contour[[3, 2, 1, 0, 5, 4]] * [-1, 1] + [EYE_INPUT_SIZE, 0]
        return to_image_coordinates(contour, window, EYE_INPUT_SIZE, roll)


def _predict_points(network: cv2.dnn.Net, patch: np.ndarray, output_name: str) -> np.ndarray:
    network.setInput(cv2.dnn.blobFromImage(np.ascontiguousarray(patch), 1 / 255))
    return network.forward(output_name).reshape(-1, 3)[:, :2].astype(float)


def _compute_distance(points: np.ndarray, first_index: int, second_index: int) -> float:
    return float(np.linalg.norm(points[first_index] - points[second_index]))


def _estimate_eye_distance(points: np.ndarray) -> float:
    """Estimate the outer-eye distance in a frontal view."""
    return max(_compute_distance(points, 36, 45), 0.75 * _compute_distance(points, 27, 8))


def _scale_opening(points: np.ndarray, pairs: np.ndarray, factor: float) -> None:
    """Scale the distance between the `pairs` of `points` by `factor`, in place."""
    midpoints = points[pairs].mean(axis=0)
    points[pairs] = midpoints + factor * (points[pairs] - midpoints)


def _score_open_mouth(image: np.ndarray, points: np.ndarray) -> float:
    """Return a score in [0, 1] that the mouth is open, from its colours.

    The mesh detects false openings in full, dark lips. Teeth are less red than lips, and the oral cavity is darker.
    """

    def compute_log_colour(upper: list[int], lower: list[int]) -> np.ndarray:
        rows = np.linspace(points[upper], points[lower], 12)[2:10]
        coordinates = np.linspace(rows[:, :2], rows[:, 1:], 4).reshape(1, -1, 2).astype(np.float32) - 0.5
        return np.log(cv2.remap(image, coordinates, None, cv2.INTER_LINEAR)[0].mean(axis=0) + 4)

    lip_contours = [50, 51, 52], [61, 62, 63], [67, 66, 65], [58, 57, 56]
    upper, interior, lower = map(compute_log_colour, lip_contours, lip_contours[1:])
    red, green, _ = interior - (upper + lower) / 2
    brightness_difference = abs(min(upper[0], lower[0]) - interior[0])
    return float(np.interp(green - red + brightness_difference, [0.1, 0.25], [0, 1]))
