"""3D face reconstruction (Section III-B) with the configured morphable model."""

import hashlib
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from forgery.faces.basel import BaselRegressor
from forgery.faces.fit import LandmarkFitter
from forgery.faces.guidance import Rendering, render_face
from forgery.faces.morphable import EMBEDDED_MODEL_PATH, FaceModel, FaceParameters


@dataclass(frozen=True, eq=False)
class ReconstructedFace:
    """A square crop with its reconstruction, in the crop's pixels."""

    image: np.ndarray  # float32 in [0, 1]
    parameters: FaceParameters
    rendering: Rendering

    @property
    def masked_image(self) -> np.ndarray:
        return cv2.copyTo(self.image, self.rendering.segments)

    def flip_horizontally(self) -> "ReconstructedFace":
        pose = self.parameters.pose
        translation = pose.translation * [-1, 1] + [len(self.image), 0]
        parameters = replace(
            self.parameters, pose=replace(pose, translation=translation, is_mirrored=not pose.is_mirrored)
        )
        return ReconstructedFace(cv2.flip(self.image, 1), parameters, self.rendering.flip_horizontally())


class Reconstructor:
    def __init__(self, face_model: str = "embedded", has_precise_openings: bool = False) -> None:
        """Load `face_model`: "embedded", an .npz file, or 3DDFA_V2's configs directory."""
        path = EMBEDDED_MODEL_PATH if face_model == "embedded" else Path(face_model)
        self._solver = (
            BaselRegressor(path) if path.is_dir() else LandmarkFitter(FaceModel.load(path), has_precise_openings)
        )
        self.model = self._solver.model
        self.has_precise_openings = has_precise_openings

    def compute_cache_key(self) -> str:
        """Return a hash of all that determines a reconstruction, apart from the crop and its landmarks."""
        hasher = hashlib.blake2b(f"{type(self._solver).__name__} {self.has_precise_openings}".encode(), digest_size=16)
        for array in astuple(self.model):
            hasher.update(np.asarray(array).tobytes())
        return hasher.hexdigest()

    def __call__(
        self, crops: Sequence[np.ndarray], landmarks: Sequence[np.ndarray], identity: np.ndarray | None = None
    ) -> list[ReconstructedFace]:
        """Reconstruct uint8 `crops` of one identity. The shared `identity` weights are fitted if they are None."""
        faces = self.fit_parameters(crops, landmarks, identity)
        return [self.build_face(crop / np.float32(255), face) for crop, face in zip(crops, faces, strict=True)]

    def fit_parameters(
        self, crops: Sequence[np.ndarray], landmarks: Sequence[np.ndarray], identity: np.ndarray | None = None
    ) -> list[FaceParameters]:
        solver = self._solver
        return solver(crops, landmarks, identity) if isinstance(solver, BaselRegressor) else solver(landmarks, identity)

    def build_face(self, image: np.ndarray, parameters: FaceParameters) -> ReconstructedFace:
        return ReconstructedFace(image, parameters, render_face(self.model, parameters, len(image)))

    def resize_face(self, face: ReconstructedFace, size: int) -> ReconstructedFace:
        scale = size / len(face.image)
        if scale == 1:
            return face
        image = cv2.resize(face.image, (size, size), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
        return self.build_face(image.clip(0, 1), face.parameters.rescale_pose(scale))
