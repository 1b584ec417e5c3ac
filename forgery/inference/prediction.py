"""The faces detected in one image or video."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np


@dataclass
class FaceObservation:
    """One face in one image, video frame or clip."""

    box: np.ndarray
    window: np.ndarray
    roll: float
    inputs: dict[str, np.ndarray]  # `images` and the model's extras; cleared after scoring
    flags: list[str]
    texture: np.ndarray
    frame: int | None = None
    seconds: float = 0
    track: int = 0
    is_refinement: bool = False  # sampled near a suspect frame, and so excluded from the track's mean
    logit: float = 0
    generated: float | None = None  # the log-odds of a generated face against an edited one
    map: np.ndarray | None = None
    features: np.ndarray | None = None
    embedding: np.ndarray | None = None
    tick: int = 0  # of the sample that observes the frame
    held_seconds: float = 0  # from the start of the frame to `seconds`
    frame_duration: float = 0
    class_logits: np.ndarray | None = None  # from an attribution model

    @property
    def display_interval(self) -> tuple[float, float]:
        """Return the start and end of the frame's display, in seconds."""
        start = self.seconds - self.held_seconds
        return start, start + self.frame_duration


@dataclass
class Prediction:
    faces: list[FaceObservation] = field(default_factory=list)  # each scored face, once
    failure: str = ""  # a status other than "ok" and "no_face"
    reason: str = ""  # the cause of `failure`, or a warning about a file that was scored
    frame_count: int = 0  # the number of uniform samples; 0 for an image
    faceless_frame_count: int = 0
    seconds: float = 0
    # In a video, a copy of each face for every sample at which its frame is displayed.
    observations: list[FaceObservation] = field(default_factory=list)
    sample_times: list[float] = field(default_factory=list)  # of the uniform samples, with or without a face

    @property
    def status(self) -> str:
        return self.failure or ("ok" if self.faces else "no_face")

    @property
    def tracks(self) -> dict[int, list[FaceObservation]]:
        """Return the observations of each track, in time order."""
        tracks = defaultdict(list)
        for face in sorted(self.observations or self.faces, key=lambda face: (face.frame or 0, face.seconds)):
            tracks[face.track].append(face)
        return tracks
