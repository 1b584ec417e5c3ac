"""Face detection, with 68 landmarks from 3DDFA_V2's network (optionally refined by MediaPipe) or from FAN."""

from collections.abc import Sequence
from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np

from forgery.errors import UserError
from forgery.faces import boxes
from forgery.faces.crop import CropConfig, crop_image_fast, to_crop_coordinates, to_image_coordinates
from forgery.faces.detect import Detection, FaceDetector
from forgery.faces.identity import FaceEmbedder
from forgery.faces.mediapipe import MediapipeRefiner
from forgery.faces.tddfa import Tddfa, compute_box_window, compute_landmark_window
from forgery.faces.track import NEARBY_MATCH_THRESHOLD
from forgery.hub.assets import MOBILEFACENET, YUNET

PATCH_SIZE = 192  # of the patch in which a rolled face is rotated upright for the landmark model


class FaceLocator:
    """A face locator configured by `crop_config`.

    It is thread-safe. Model files are fetched on first use, so annotated faces need none. With `torch_device`, YuNet,
    MobileFaceNet and 3DDFA_V2 run there, in batches of the concurrent calls.
    """

    def __init__(self, crop_config: CropConfig, torch_device: str | None = None) -> None:
        self.crop_config = crop_config
        self._detector = FaceDetector(torch_device)
        self._embedder = FaceEmbedder(torch_device=torch_device)
        self._tddfa = Tddfa(torch_device)
        self._fan_lock = Lock()

    @property
    def is_fork_safe(self) -> bool:
        """Return whether worker processes can use this locator. FAN runs in PyTorch, in the calling process."""
        return self.crop_config.landmarks != "fan"

    def fetch_models(self) -> None:
        """Download every model file that prediction with `crop_config` can require."""
        if self.crop_config.landmarks == "none":
            return
        for asset in (YUNET, MOBILEFACENET):
            asset.fetch()
        if self.crop_config.extras:
            self.predict_landmarks(
                np.zeros((PATCH_SIZE, PATCH_SIZE, 3), np.uint8),
                Detection(np.array([0.0, 0, PATCH_SIZE, PATCH_SIZE]), np.zeros((5, 2))),
            )

    def detect_faces(self, image: np.ndarray, *, exhaustive: bool = False) -> list[Detection]:
        """Return the faces in `image`, largest first."""
        if self.crop_config.landmarks == "none":
            return [Detection(np.array([0, 0, image.shape[1], image.shape[0]], float), np.full((5, 2), np.nan))]
        detect = self._detector.detect_aligned if self.crop_config.is_aligned else self._detector
        return detect(image, exhaustive=exhaustive)

    def predict_landmarks(self, image: np.ndarray, face: Detection, trust_lips: bool = False) -> np.ndarray:
        """Return (68, 2) landmarks, or NaN with landmarks="none".

        They are projections of 3D points, so the jaw landmarks do not follow the silhouette.
        """
        if self.crop_config.landmarks == "none":
            return np.full((68, 2), np.nan)
        if face.roll:
            window = boxes.create_square(boxes.compute_centre(face.box), 2 * boxes.compute_longer_side(face.box))
            box = to_crop_coordinates(face.box.reshape(2, 2), window, PATCH_SIZE).ravel()
            upright_points = self._predict_upright_landmarks(crop_image_fast(image, window, PATCH_SIZE, face.roll), box)
            points = to_image_coordinates(upright_points, window, PATCH_SIZE, face.roll)
        else:
            points = self._predict_upright_landmarks(image, face.box)
        if self.crop_config.has_precise_openings:
            return self.mediapipe.refine_landmarks(image, points, trust_lips)
        return points

    def has_closed_lips(self, image: np.ndarray, landmarks: np.ndarray) -> bool:
        return self.crop_config.has_precise_openings and self.mediapipe.has_closed_lips(image, landmarks)

    def _predict_upright_landmarks(self, image: np.ndarray, box: np.ndarray) -> np.ndarray:
        if self.crop_config.landmarks == "fan":
            with self._fan_lock:
                return np.asarray(self._fan.get_landmarks_from_image(image, detected_faces=[box])[0], float)
        points = self._tddfa.predict_batch([image], [compute_box_window(box)])[0][0]
        if self.crop_config.around == "landmarks":  # a second pass removes the dependence on the detector's box
            points = self._tddfa.predict_batch([image], [compute_landmark_window(points)])[0][0]
        return points

    def compute_embeddings(self, image: np.ndarray, faces: list[Detection]) -> list[np.ndarray] | None:
        """Return an identity embedding per face, or None with landmarks="none", which has no alignment points."""
        return None if self.crop_config.landmarks == "none" else [self._embedder(image, face.points) for face in faces]

    def is_present_throughout_clip(
        self, face: Detection, middle_frame: np.ndarray, end_frames: Sequence[np.ndarray]
    ) -> bool:
        """Return whether the identity of `face`, detected in `middle_frame`, is also in each of `end_frames`."""
        if not (reference_embeddings := self.compute_embeddings(middle_frame, [face])):
            return True
        for image in end_frames:
            overlapping = [
                detection
                for detection in self.detect_faces(image, exhaustive=True)
                if boxes.compute_overlap(detection.box, face.box) > 0.5
            ]
            embeddings = self.compute_embeddings(image, overlapping) or []
            if not any(embedding @ reference_embeddings[0] >= NEARBY_MATCH_THRESHOLD for embedding in embeddings):
                return False
        return True

    def compute_crop_window(self, face: Detection, landmarks: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the crop window and its roll."""
        if self.crop_config.around == "landmarks":
            return self.expand_box(face.box, landmarks), face.roll
        return self.crop_config.compute_crop_window(face.box, face.points, face.roll)

    def expand_box(self, box: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
        return self.crop_config.expand_box(
            boxes.estimate_face_box(landmarks) if self.crop_config.around == "landmarks" else box
        )

    @cached_property
    def mediapipe(self) -> MediapipeRefiner:
        return MediapipeRefiner()

    @cached_property
    def _fan(self) -> Any:
        try:
            import face_alignment
            import torch
        except ImportError as error:
            raise UserError(f"landmarks=fan requires the extra `fan`: pip install '.[fan]' ({error})") from error
        from forgery.hub.torch_hub import translate_download_errors

        # face_detector="folder" disables its detector. Its defaults are CUDA and torch.compile.
        with translate_download_errors("FAN", "landmarks=tddfa"):
            return face_alignment.FaceAlignment(
                face_alignment.LandmarksType.TWO_HALF_D,
                device="cuda" if torch.cuda.is_available() else "cpu",
                face_detector="folder",
                compile=False,
            )
