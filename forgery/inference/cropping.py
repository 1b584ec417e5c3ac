"""Model inputs for the faces of an image or a clip, cropped by the same code as in training."""

from collections.abc import Sequence

import numpy as np

from forgery.detection.out_of_distribution import compute_texture_features
from forgery.errors import UserError
from forgery.faces import boxes
from forgery.faces.crop import crop_image, to_crop_coordinates
from forgery.faces.detect import Detection
from forgery.faces.locate import FaceLocator
from forgery.inference.prediction import FaceObservation
from forgery.inference.quality import compute_quality_flags
from forgery.inference.scorer import ModelMetadata

MIN_MATCH_IOU = 0.3  # between a caller's box and a detection of the same face


class FaceCropper:
    def __init__(self, metadata: ModelMetadata, torch_device: str | None = None) -> None:
        self.crop_config = metadata.crop
        self.out_of_distribution = metadata.out_of_distribution
        self.locator = FaceLocator(self.crop_config, torch_device)

    def crop_faces(self, frames: Sequence[np.ndarray], compute_embeddings: bool = False) -> list[FaceObservation]:
        """Detect and crop every face in `frames`, which holds one image or the frames of one clip."""
        middle_frame = frames[len(frames) // 2]
        detections = self.locator.detect_faces(middle_frame, exhaustive=True)
        if self.crop_config.is_clip:
            end_frames = [frames[0], frames[-1]]
            detections = [
                detection
                for detection in detections
                if self.locator.is_present_throughout_clip(detection, middle_frame, end_frames)
            ]
        faces = [self.crop_detection(frames, detection, track) for track, detection in enumerate(detections)]
        if compute_embeddings:
            embeddings = self.locator.compute_embeddings(middle_frame, detections) or ()
            for face, embedding in zip(faces, embeddings, strict=False):
                face.embedding = embedding
        return faces

    def crop_face_in_box(self, image: np.ndarray, box: Sequence[float]) -> FaceObservation:
        """Crop the face in `box`. A matching detection replaces `box`, because box conventions differ."""
        height, width = image.shape[:2]
        user_box, image_box = np.array(box, float), np.array([0, 0, width, height], float)
        if user_box.shape != (4,) or not np.isfinite(user_box).all() or not boxes.compute_overlap(user_box, image_box):
            raise UserError(
                f"box={box} must be (left, top, right, bottom) in pixels, and overlap the {width}×{height} image."
            )
        detections = [] if self.crop_config.landmarks == "none" else self.locator.detect_faces(image, exhaustive=True)
        matches = [detection for detection in detections if boxes.compute_iou(detection.box, user_box) > MIN_MATCH_IOU]
        best_match = max(matches, key=lambda detection: boxes.compute_iou(detection.box, user_box), default=None)
        return self.crop_detection([image], best_match or Detection(user_box, np.full((5, 2), np.nan)))

    def crop_detection(self, frames: Sequence[np.ndarray], detection: Detection, track: int = 0) -> FaceObservation:
        """Crop all `frames` with the single window computed from `detection`."""
        size, middle_index = self.crop_config.size, len(frames) // 2
        window, roll = self.crop_config.compute_crop_window(detection.box, detection.points, detection.roll)
        inputs = {"images": np.array([crop_image(frame, window, size, roll) for frame in frames])}
        if "landmarks" in self.crop_config.extras:
            landmarks = [self.locator.predict_landmarks(frame, detection) for frame in frames]
            inputs["landmarks"] = np.array(
                [to_crop_coordinates(points, window, size, roll) for points in landmarks], np.float32
            )
        middle_crop = inputs["images"][middle_index]
        flags = compute_quality_flags(frames[middle_index], detection.box, middle_crop)
        texture = compute_texture_features(middle_crop)
        if self.out_of_distribution and self.out_of_distribution.is_outlier(texture):
            flags.append("unfamiliar")
        if not self.crop_config.is_clip:
            inputs = {name: values[0] for name, values in inputs.items()}
        return FaceObservation(detection.box, window, roll, inputs, flags, texture, track=track)
