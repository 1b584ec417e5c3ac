"""The `Result` that a detector returns in the Python API."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from forgery.faces.crop import project_map_to_image
from forgery.inference.prediction import FaceObservation, Prediction
from forgery.reports import PredictionRecord


@dataclass(frozen=True)
class Result:
    """A prediction for one image or video, with the fields of a predictions.jsonl record."""

    status: str
    score: float | None
    verdict: str | None
    flags: list[str]
    kind: str | None
    reason: str | None
    segments: list[dict[str, Any]]  # empty for an image
    faces: list[dict[str, Any]] = field(repr=False)
    tracks: list[dict[str, Any]] = field(repr=False)
    prediction: Prediction = field(repr=False)
    shape: tuple[int, ...] | None = field(repr=False)

    @classmethod
    def from_record(cls, record: PredictionRecord, prediction: Prediction, shape: tuple[int, ...] | None) -> Self:
        scalar_fields = {name: record.get(name) for name in ("status", "score", "verdict", "flags", "kind", "reason")}
        list_fields = {name: record.get(name, []) for name in ("segments", "faces", "tracks")}
        return cls(**scalar_fields, **list_fields, prediction=prediction, shape=shape)  # type: ignore[arg-type]

    @cached_property
    def map(self) -> np.ndarray | None:
        """Return the float32 (height, width) map, zero outside the faces.

        It is None for a video or a model without a map.
        """
        faces = self.prediction.faces
        if self.shape is None or any(face.map is None for face in faces):
            return None
        return merge_face_maps(faces, self.shape)

    @property
    def features(self) -> np.ndarray | None:
        """Return the feature matrix, with one row per entry of `faces`, or None if the model returns no features."""
        faces = sorted(self.prediction.faces, key=lambda face: (face.frame or 0, face.track))
        return None if not faces or faces[0].features is None else np.array([face.features for face in faces])


def merge_face_maps(faces: Sequence[FaceObservation], shape: tuple[int, ...], scale: float = 1) -> np.ndarray:
    """Project the maps of `faces` onto an image of `shape`, the source image resized by `scale`."""
    merged_map = np.zeros(shape[:2], np.float32)
    for face in faces:
        if face.map is not None:
            np.maximum(
                merged_map, project_map_to_image(face.map, face.window * scale, shape, face.roll), out=merged_map
            )
    return merged_map
