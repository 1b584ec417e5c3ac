"""Similarity transforms between point sets. With complex points, rotation and scaling are one multiplication."""

from typing import NamedTuple, Self

import numpy as np

from forgery.faces import landmark_indices


class Similarity(NamedTuple):
    scaled_rotation: complex  # its magnitude is the scale
    translation: complex

    @classmethod
    def fit(cls, source_points: np.ndarray, target_points: np.ndarray) -> Self:
        """Return the least-squares transform from `source_points` to `target_points`, both (N, 2)."""
        source, target = source_points @ [1, 1j], target_points @ [1, 1j]
        scaled_rotation = complex(fit_scaled_rotation(source - source.mean(), target - target.mean()))
        return cls(scaled_rotation, target.mean() - scaled_rotation * source.mean())

    @property
    def inverse(self) -> "Similarity":
        return Similarity(1 / self.scaled_rotation, -self.translation / self.scaled_rotation)

    @property
    def matrix(self) -> np.ndarray:
        """Return the (2, 3) affine matrix, in OpenCV's layout."""
        scaled_rotation, translation = self
        return np.array(
            [
                [scaled_rotation.real, -scaled_rotation.imag, translation.real],
                [scaled_rotation.imag, scaled_rotation.real, translation.imag],
            ]
        )

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return points @ self.matrix[:, :2].T + self.matrix[:, 2]


def fit_scaled_rotation(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the least-squares factor from each row of `source` to `target`, both centred complex points."""
    return np.vecdot(source, target) / np.vecdot(source, source)


def create_rotation(centre: np.ndarray, angle: float) -> Similarity:
    """Return the rotation about `centre` by `angle` radians, clockwise in image coordinates."""
    scaled_rotation, pivot = np.exp(1j * angle), complex(*centre)
    return Similarity(scaled_rotation, pivot - scaled_rotation * pivot)


def extract_five_points(landmarks: np.ndarray) -> np.ndarray:
    """Return the eye centres, nose tip and mouth corners of the 68 `landmarks`."""
    eyes = [landmarks[eye].mean(axis=0) for eye in (landmark_indices.LEFT_EYE, landmark_indices.RIGHT_EYE)]
    return np.array([*eyes, *landmarks[[30, 48, 54]]])


def estimate_roll(points: np.ndarray) -> float:
    """Return the roll of the face with these five `points`, clockwise in radians."""
    horizontal = (points[1] - points[0] + points[4] - points[3]) @ [1, 1j]
    vertical = (points[3:].sum(axis=0) - points[:2].sum(axis=0)) @ [1, 1j]
    return float(np.angle(horizontal - 1j * vertical))  # in profile, only `vertical` is long enough


def is_profile(points: np.ndarray) -> bool:
    """Return whether the five `points` show a profile: the eye distance is small relative to the face height."""
    eye_mouth_distance = np.linalg.norm(points[:2].mean(axis=0) - points[3:].mean(axis=0))
    return bool(np.linalg.norm(points[1] - points[0]) < 0.58 * eye_mouth_distance)
