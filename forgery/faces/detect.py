"""Face detection with YuNet, which gives a box and five points per face."""

from typing import NamedTuple

import cv2
import numpy as np

from forgery.faces import boxes
from forgery.faces.align import estimate_roll
from forgery.faces.crop import crop_image_fast, to_image_coordinates
from forgery.faces.yunet import YuNet
from forgery.media.images import downscale_image

SEARCH_SIZES_PIXELS = (320, 960, 2880)  # YuNet detects faces of about 10 to 300 px, so search at several scales
MIN_PRECISE_BOX_PIXELS = 32  # a smaller box is located more precisely at the next scale
PATCH_SIZE, PATCH_MARGIN = 160, 2  # of the patch in which one face is detected again
UPRIGHT_CONFIDENCE = 0.9  # YuNet rarely reaches this confidence for a face rotated by 90° or 180°
RIGHT_ANGLE_RADIANS = np.pi / 2
ROLL_TOLERANCE_RADIANS = np.radians(4)


class Detection(NamedTuple):
    box: np.ndarray
    points: np.ndarray  # (5, 2): the eyes, the tip of the nose and the corners of the mouth
    confidence: float = 1
    roll: float = 0  # of the box about its centre, clockwise in radians


class FaceDetector:
    def __init__(self, torch_device: str | None = None) -> None:
        self.network = YuNet(torch_device)

    def __call__(self, image: np.ndarray, *, exhaustive: bool = False) -> list[Detection]:
        """Return the faces, largest first. Unless `exhaustive`, stop at the coarsest scale that has a detection."""
        longer_side = max(image.shape[:2])
        precise_faces: list[Detection] = []
        coarse_faces: list[Detection] = []
        for search_size in SEARCH_SIZES_PIXELS:
            scale = min(search_size / longer_side, 1)
            for face in self._detect_at_scale(image, scale):
                (
                    precise_faces
                    if boxes.compute_longer_side(face.box) * scale >= MIN_PRECISE_BOX_PIXELS
                    else coarse_faces
                ).append(face)
            if scale == 1 or (precise_faces and not exhaustive):
                break
        return _suppress_overlaps(precise_faces + coarse_faces[::-1] or self._detect_with_padding(image))

    def detect_aligned(self, image: np.ndarray, *, exhaustive: bool = False) -> list[Detection]:
        """Return faces at any roll. Each box is measured upright and at a fixed size, independent of the framing."""
        faces = [self._align_detection(image, face) for face in self(image, exhaustive=exhaustive)]
        if not any(face.confidence >= UPRIGHT_CONFIDENCE for face in faces):
            min_confidence = max((_compute_rotation_threshold(face, image) for face in faces), default=0)
            faces += [
                self._align_detection(image, face)
                for face in self._detect_in_rotated_images(image)
                if face.confidence > min_confidence
            ]
        return _suppress_overlaps(sorted(faces, key=lambda face: -face.confidence))

    def _detect_in_rotated_images(self, image: np.ndarray) -> list[Detection]:
        """Return the faces that are detected when `image` is rotated by 90°, 180° or 270°."""
        longer_side = max(image.shape[:2])
        window = boxes.create_square(np.array(image.shape[1::-1]) / 2, longer_side)
        downscaled = crop_image_fast(image, window, SEARCH_SIZES_PIXELS[0])
        faces_by_rotation = (
            self._detect_in_patch(np.rot90(downscaled, rotation_count), window, rotation_count * RIGHT_ANGLE_RADIANS)
            for rotation_count in (1, 2, 3)
        )
        return [face for faces in faces_by_rotation for face in faces if face.confidence >= UPRIGHT_CONFIDENCE]

    def _align_detection(self, image: np.ndarray, face: Detection) -> Detection:
        best_detection = self._refine_detection(image, face, estimate_roll(face.points))
        if best_detection.confidence < UPRIGHT_CONFIDENCE:
            candidates = [
                self._refine_detection(image, face, rotation_count * RIGHT_ANGLE_RADIANS) for rotation_count in range(4)
            ]
            candidates = [
                candidate
                for candidate in candidates
                if not candidate.roll or candidate.confidence > _compute_rotation_threshold(face, image)
            ]
            best_detection = max(
                [best_detection, *candidates],
                key=lambda candidate: candidate.confidence - 0.01 * abs(_wrap_angle(candidate.roll)),
            )
        if not best_detection.confidence:
            return face
        for _ in range(3):  # YuNet underestimates the roll, so rotate the patch and estimate again
            if abs(_wrap_angle(estimate_roll(best_detection.points) - best_detection.roll)) <= ROLL_TOLERANCE_RADIANS:
                break
            refined = self._refine_detection(image, best_detection, estimate_roll(best_detection.points))
            if not refined.confidence:
                break
            best_detection = refined
        # YuNet's box varies by a few percent, so average the detections in the patch and in its mirror image.
        detections = [
            self._refine_detection(image, best_detection, estimate_roll(best_detection.points), mirror)
            for mirror in (False, True)
        ]
        detections = [detection for detection in detections if detection.confidence] or [best_detection]
        box, points = (
            np.mean([detection.box for detection in detections], axis=0),
            np.mean([detection.points for detection in detections], axis=0),
        )
        return Detection(box, points, max(detection.confidence for detection in detections), estimate_roll(points))

    def _refine_detection(self, image: np.ndarray, face: Detection, roll: float, mirror: bool = False) -> Detection:
        """Detect `face` again in a patch rotated by `roll`. The confidence is 0 if it is not detected there."""
        window = boxes.create_square(boxes.compute_centre(face.box), PATCH_MARGIN * boxes.compute_longer_side(face.box))
        detections = self._detect_in_patch(crop_image_fast(image, window, PATCH_SIZE, roll), window, roll, mirror)
        overlapping = [candidate for candidate in detections if boxes.compute_overlap(candidate.box, face.box) > 0.5]
        return max(overlapping, key=lambda candidate: candidate.confidence, default=face._replace(confidence=0))

    def _detect_in_patch(
        self, patch: np.ndarray, window: np.ndarray, roll: float, mirror: bool = False
    ) -> list[Detection]:
        """Return the faces in `patch`, in the coordinates of the image from which `window` was cropped."""
        scale = boxes.compute_longer_side(window) / len(patch)
        faces = []
        input_patch = np.ascontiguousarray(patch[:, ::-1] if mirror else patch)
        for box, points, confidence, _ in self._detect_at_scale(input_patch, 1):
            if mirror:
                box = np.array([len(patch) - box[2], box[1], len(patch) - box[0], box[3]])
                points = points[[1, 0, 2, 4, 3]] * [-1, 1] + [len(patch), 0]
            centre = to_image_coordinates(boxes.compute_centre(box), window, len(patch), roll)
            half_size = (box[2:] - box[:2]) * scale / 2
            image_points = to_image_coordinates(points, window, len(patch), roll)
            faces.append(Detection(np.r_[centre - half_size, centre + half_size], image_points, confidence, roll))
        return faces

    def _detect_at_scale(self, image: np.ndarray, scale: float, border: int = 0) -> list[Detection]:
        height, width = image.shape[:2]
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        downscaled = cv2.copyMakeBorder(downscale_image(image, size), *[border] * 4, cv2.BORDER_CONSTANT)
        inverse_scale = np.array([width / size[0], height / size[1]])
        faces = []
        for row in self.network(downscaled):
            box = (np.r_[row[:2], row[:2] + row[2:4]] - border) * np.tile(inverse_scale, 2)
            faces.append(Detection(box, (row[4:14].reshape(5, 2) - border) * inverse_scale, float(row[14])))
        return faces

    def _detect_with_padding(self, image: np.ndarray) -> list[Detection]:
        """Detect a face that fills `image`, which YuNet does only with padding around it."""
        return self._detect_at_scale(image, 128 / max(image.shape[:2]), border=48)


def _compute_rotation_threshold(face: Detection, image: np.ndarray) -> float:
    """Return the confidence that a rotated detection must exceed to replace `face`.

    A face that fills `image` has a low confidence even when upright, so it gets a margin.
    """
    return face.confidence + 0.06 * (boxes.compute_longer_side(face.box) > 0.8 * min(image.shape[:2]))


def _suppress_overlaps(candidates: list[Detection]) -> list[Detection]:
    """Drop each candidate that overlaps an earlier one, and sort the rest by descending area."""
    retained: list[Detection] = []
    for face in candidates:
        if all(boxes.compute_overlap(face.box, retained_face.box) < 0.5 for retained_face in retained):
            retained.append(face)
    return sorted(retained, key=lambda face: boxes.compute_area(face.box), reverse=True)


def _wrap_angle(angle: float) -> float:
    return (angle + np.pi) % (2 * np.pi) - np.pi
