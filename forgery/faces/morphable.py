"""The morphable model (Eq. 1 and 2 of the generation paper) and its file format."""

import zipfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from forgery.errors import UserError
from forgery.faces import landmark_indices

EMBEDDED_MODEL_PATH = Path(__file__).with_name("head.npz")
SKIN, EYE, NOSE, MOUTH = range(4)


@dataclass(frozen=True)
class Pose:
    """A scaled orthographic pose, with angles in degrees.

    Positive yaw rotates to the image's right, positive pitch down, and positive roll anticlockwise.
    """

    scale: float
    translation: np.ndarray  # (2,) the image position of the model's origin
    pitch: float = 0
    yaw: float = 0
    roll: float = 0
    is_mirrored: bool = False  # whether x is negated after the rotation, as in a horizontally flipped image

    @classmethod
    def from_matrix(cls, scale: float, translation: np.ndarray, rotation: np.ndarray) -> Self:
        # Yaw is not the middle Euler angle, so that a profile does not cause gimbal lock.
        yaw, pitch, roll = Rotation.from_matrix(rotation).as_euler("yxz", degrees=True)
        return cls(scale, translation, pitch, yaw, roll)

    @cached_property
    def rotation(self) -> np.ndarray:
        return Rotation.from_euler("yxz", [self.yaw, self.pitch, self.roll], degrees=True).as_matrix()

    def project_points(self, points: np.ndarray) -> np.ndarray:
        """Project (N, 3) model `points` to x and y in pixels, and depth (Eq. 2)."""
        axis_scales = [-self.scale if self.is_mirrored else self.scale, -self.scale, self.scale]
        return points @ (self.rotation.T * axis_scales) + np.append(self.translation, 0)


@dataclass(frozen=True)
class FaceParameters:
    pose: Pose
    identity: np.ndarray
    expression: np.ndarray

    def transfer_motion(self, driver: "FaceParameters") -> "FaceParameters":
        """Return a reenactment: this identity, scale and translation with `driver`'s rotation and expression."""
        return self.transfer_rotation(driver).transfer_expression(driver)

    def transfer_expression(self, driver: Self) -> Self:
        return replace(self, expression=driver.expression)

    def transfer_rotation(self, driver: Self) -> Self:
        """Return these parameters with `driver`'s rotation. Scale and translation are unchanged."""
        return self.replace_angles(pitch=driver.pose.pitch, yaw=driver.pose.yaw, roll=driver.pose.roll)

    def rescale_pose(self, factor: float) -> Self:
        """Return the parameters for the image resized by `factor`."""
        pose = replace(self.pose, scale=factor * self.pose.scale, translation=factor * self.pose.translation)
        return replace(self, pose=pose)

    def replace_angles(self, **angles: float) -> Self:
        return replace(self, pose=replace(self.pose, **angles))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class FaceModel:
    """A morphable model: right-handed, y up, z towards the camera. The centre of rotation is between the ears."""

    mean: np.ndarray  # (V, 3)
    identity: np.ndarray  # (K, V, 3) per standard deviation
    expression: np.ndarray  # (E, V, 3) weights 0 to 1
    expression_names: list[str]
    triangles: np.ndarray  # (T, 3)
    fill_triangles: np.ndarray  # (T,) mask of the triangles that close the eye and mouth openings
    landmarks68: np.ndarray  # (68,) vertex indices
    regions: np.ndarray  # (V,) SKIN, EYE, NOSE or MOUTH

    @classmethod
    def load(cls, path: Path = EMBEDDED_MODEL_PATH) -> Self:
        try:
            with np.load(path, allow_pickle=False) as file:
                triangles, landmarks = file["triangles"].astype(np.int32), file["landmarks68"]
                mean = file["mean"].astype(np.float32)
                empty_mask = np.zeros(len(triangles), bool)
                is_retained = ~file.get("throat_triangles", empty_mask)
                model = cls(
                    mean - mean[landmarks[[2, 14]]].mean(axis=0),
                    file["identity"].astype(np.float32),
                    file["expression"].astype(np.float32),
                    file["expression_names"].tolist(),
                    triangles[is_retained],
                    file.get("fill_triangles", empty_mask)[is_retained],
                    landmarks,
                    file["regions"],
                )
        except (OSError, KeyError, ValueError, IndexError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise UserError(f"face_model={path} is not a valid face model (see docs/faces.md): {error}") from error
        model.validate_arrays(path)
        return model

    def validate_arrays(self, path: Path) -> None:
        """Raise UserError if shapes or indices are inconsistent. The rasteriser does no bounds checking."""
        shape = (len(self.regions), 3)
        if not (self.mean.shape == self.identity.shape[1:] == self.expression.shape[1:] == shape):
            raise UserError(
                f"{path}: expected {len(self.regions)} 3D vertices, as in regions, but got the shapes "
                f"mean={self.mean.shape}, identity={self.identity.shape} and expression={self.expression.shape}."
            )
        if self.landmarks68.shape != (68,) or self.triangles.shape[1:] != (3,):
            raise UserError(
                f"{path}: expected the shapes landmarks68=(68,) and triangles=(T, 3), "
                f"but got {self.landmarks68.shape} and {self.triangles.shape}."
            )
        if self.triangles.min() < 0 or self.triangles.max() >= len(self.mean):
            raise UserError(
                f"{path}: expected vertex indices from 0 to {len(self.mean) - 1} in triangles, "
                f"but got {self.triangles.min()} to {self.triangles.max()}."
            )

    def compute_shape(self, face: FaceParameters) -> np.ndarray:
        """Return the (V, 3) vertices of Eq. 1. Unlike BLAS, einsum starts no threads in a loader worker."""
        identity = np.einsum("k,kvd->vd", face.identity.astype(np.float32), self.identity)
        return self.mean + identity + np.einsum("k,kvd->vd", face.expression.astype(np.float32), self.expression)

    def project_vertices(self, face: FaceParameters) -> np.ndarray:
        return face.pose.project_points(self.compute_shape(face))

    def project_landmarks(self, face: FaceParameters) -> np.ndarray:
        return self.project_vertices(face)[self.landmarks68, :2]

    def match_lip_gap(self, face: FaceParameters, reference: FaceParameters) -> FaceParameters:
        """Return `face` with the minimal expression change that gives it the lip opening of `reference`.

        The same expression weights open the lips of different identities by different amounts.
        """
        upper, lower = self.landmarks68[landmark_indices.LIP_GAP]
        up_direction = replace(face.pose, yaw=0, roll=0).rotation[1]

        def measure_lip_opening(shapes: np.ndarray) -> np.ndarray:
            return (shapes[..., upper, :] - shapes[..., lower, :]).mean(axis=-2) @ up_direction

        slope = measure_lip_opening(self.expression)
        opening_error = measure_lip_opening(self.compute_shape(reference) - self.compute_shape(face))
        return replace(face, expression=face.expression + opening_error * slope / (slope @ slope))

    def compute_normals(self, points: np.ndarray) -> np.ndarray:
        """Return the skin's unit normals at the vertices `points`. They are zero where only fill triangles meet."""
        corners, incidence = self._skin_topology
        a, b, c = (points.take(corner, axis=0) for corner in corners)
        normal_sums = incidence @ np.cross(b - a, c - a)
        # Winding order differs between files, but the nose tip's normal always points away from the origin.
        orientation = np.sign(normal_sums[self.landmarks68[30]] @ points[self.landmarks68[30]])
        return orientation * normal_sums / (np.linalg.norm(normal_sums, axis=1, keepdims=True) + 1e-12)

    @cached_property
    def _skin_topology(self) -> tuple[np.ndarray, csr_array]:
        """Return the (3, T) vertex indices of the skin triangles, and their (V, T) incidence matrix."""
        skin = self.triangles[~self.fill_triangles]
        coordinates = skin.ravel(), np.arange(len(skin)).repeat(3)
        return np.ascontiguousarray(skin.T), csr_array((np.ones(skin.size), coordinates), (len(self.mean), len(skin)))

    @cached_property
    def ncc(self) -> np.ndarray:
        """Return the mean face scaled per axis to [0, 1], as RGB: x is blue, y green and z red."""
        return np.ascontiguousarray(((self.mean - self.mean.min(axis=0)) / np.ptp(self.mean, axis=0))[:, ::-1])

    @cached_property
    def mirror_indices(self) -> np.ndarray:
        """Return, for each vertex, the index of its mirror image on the opposite side of the face."""
        return KDTree(self.mean).query(self.mean * [-1, 1, 1])[1]

    @cached_property
    def triangle_regions(self) -> np.ndarray:
        return np.median(self.regions[self.triangles], axis=1).astype(np.uint8)


def label_regions(mean: np.ndarray, landmarks68: np.ndarray) -> np.ndarray:
    """Return a region label per vertex. Eyes, nose and mouth are frontal ellipses around their landmarks."""
    points = mean[landmarks68, :2]
    eye_distance = np.linalg.norm(points[45] - points[36])
    regions = np.full(len(mean), SKIN, np.uint8)
    for region, region_points in [
        (NOSE, points[27:36]),
        (EYE, points[36:42]),
        (EYE, points[42:48]),
        (MOUTH, points[48:60]),
    ]:
        radii = np.ptp(region_points, axis=0) / 2 + 0.07 * eye_distance
        centre = (region_points.min(axis=0) + region_points.max(axis=0)) / 2
        regions[(((mean[:, :2] - centre) / radii) ** 2).sum(axis=1) < 1] = region
    return regions
