"""Face extraction from images and videos, and writing of forged videos with their synthetic marker and masks."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch

from forgery.console import track_progress
from forgery.errors import UserError
from forgery.faces import boxes
from forgery.faces.align import create_rotation, estimate_roll, extract_five_points
from forgery.faces.crop import crop_image, to_crop_coordinates
from forgery.faces.detect import Detection
from forgery.faces.locate import FaceLocator
from forgery.faces.reconstruct import ReconstructedFace
from forgery.faces.smoothing import smooth_landmarks
from forgery.faces.track import Tracker
from forgery.generation.inference.pipeline import Pipeline
from forgery.generation.inference.threads import limit_library_threads
from forgery.generation.inputs import to_uint8
from forgery.media import video
from forgery.media.arrays import ImageInput, to_rgb
from forgery.media.files import get_mask_path, is_video
from forgery.parallel.threads import THREAD_COUNT, map_in_threads, prefetch_items

SAMPLED_FRAME_COUNT = 12
MAX_CROP_SIZE = 512


class FrameFace(NamedTuple):
    """A full image with the crop window and reconstruction of its face."""

    image: np.ndarray
    window: np.ndarray
    roll: float
    reconstruction: ReconstructedFace  # at the image's resolution, or the network size if that is larger


FrameLandmarks = tuple[video.Frame, np.ndarray | None]
FrameTransform = Callable[[FrameFace], tuple[np.ndarray, np.ndarray]]  # returns the forged image and its mask


class VideoProcessor:
    def __init__(self, pipeline: Pipeline) -> None:
        self.crop_config = pipeline.crop_config
        self.reconstructor = pipeline.reconstructor
        torch_device = str(pipeline.device) if pipeline.device.type == "cuda" else None
        self.locator = FaceLocator(pipeline.crop_config, torch_device)
        # It detects a face at any roll.
        self.aligned_locator = FaceLocator(replace(pipeline.crop_config, around="upright_box"), torch_device)

    def extract_face(self, media: ImageInput, face_index: int | None = None) -> FrameFace:
        """Return the face of an image, or its most frontal view in a video.

        `face_index` counts from 1 at the left; None selects the largest face.
        """
        frame_faces = self._sample_faces(media, _IdentityTracker(self.aligned_locator, self.locator, face_index))
        poses = [frame_face.reconstruction.parameters.pose for frame_face in frame_faces]
        return frame_faces[np.argmin([abs(pose.yaw) + abs(pose.pitch) for pose in poses])]

    def forge_video(
        self,
        input_path: Path,
        transform_frame: FrameTransform,
        output_path: Path,
        fallback_image: np.ndarray | None = None,
        face_index: int | None = None,
    ) -> None:
        """Apply `transform_frame` to each frame of `input_path`, and write the video and its mask.

        A frame without the tracked identity is copied, or replaced by `fallback_image` if that is set.
        """
        tracker = _IdentityTracker(self.aligned_locator, self.locator, face_index)
        video_info = video.probe_video(input_path)
        faces = [frame_face.reconstruction for frame_face in self._sample_faces(input_path, tracker)]
        identity = faces[0].parameters.identity
        tracker.trust_lips = any(
            self.locator.has_closed_lips(to_uint8(face.image), face.rendering.landmarks) for face in faces
        )
        shape = (video.read_largest_frame(input_path) if fallback_image is None else fallback_image).shape

        def forge_frame(frame_and_landmarks: FrameLandmarks) -> tuple[float, np.ndarray, np.ndarray]:
            frame, points = frame_and_landmarks
            if points is not None:
                return frame.seconds, *transform_frame(self._reconstruct_views([(frame.image, points)], identity)[0])
            image = frame.image if fallback_image is None else fallback_image
            return frame.seconds, image, np.zeros(image.shape[:2], bool)

        with (
            limit_library_threads(torch.get_num_threads() // THREAD_COUNT),
            video.write_video(
                output_path, video_info.frame_rate, audio_source=input_path, synthetic=True, shape=shape
            ) as write_frame,
            video.write_video(
                get_mask_path(output_path), video_info.frame_rate, synthetic=True, lossless=True, shape=shape
            ) as write_mask,
            closing(prefetch_items(video.read_frames(input_path))) as frames,
            closing(tracker.iter_landmarks(frames)) as landmarks,
            closing(map_in_threads(forge_frame, smooth_landmarks(landmarks))) as results,
        ):
            for seconds, image, mask in track_progress(results, "Forging", video_info.frame_count):
                write_frame(image, seconds)
                write_mask(cv2.cvtColor(mask.view(np.uint8) * np.uint8(255), cv2.COLOR_GRAY2RGB), seconds)

    def _sample_faces(self, media: ImageInput, tracker: "_IdentityTracker") -> list[FrameFace]:
        """Reconstruct the first and, in a video, further sampled views of the tracked face, as one identity."""
        if not (isinstance(media, str | Path) and is_video(media)):
            image = to_rgb(media)
            points = tracker.predict_image_landmarks(image)
            views = [] if points is None else [(image, points)]
        else:
            views = list(islice(tracker.iter_views(video.read_frames(media)), 1))
            frame_indices = video.select_frame_indices(video.probe_video(media), SAMPLED_FRAME_COUNT)[1:]
            if views and frame_indices:
                views += tracker.iter_views(video.read_frames(media, frame_indices, on_damage=lambda _: None))
        if not views:
            raise UserError(f"No face was detected in {media if isinstance(media, str | Path) else 'the image'}")
        return self._reconstruct_views(views)

    def _reconstruct_views(
        self, views: list[tuple[np.ndarray, np.ndarray]], identity: np.ndarray | None = None
    ) -> list[FrameFace]:
        crops, landmarks, crop_locations = [], [], []
        for image, points in views:
            roll = _compute_crop_roll(estimate_roll(extract_five_points(points)))
            centre = points.mean(axis=0)
            upright_box = boxes.estimate_face_box(create_rotation(centre, -roll)(points))
            box = boxes.create_square(
                create_rotation(centre, roll)(boxes.compute_centre(upright_box)), boxes.compute_longer_side(upright_box)
            )
            window = self.crop_config.expand_box(box)
            size = max(min(round(boxes.compute_longer_side(window)), MAX_CROP_SIZE), self.crop_config.size)
            crops.append(crop_image(image, window, size, roll))
            landmarks.append(to_crop_coordinates(points, window, size, roll))
            crop_locations.append((image, window, roll))
        return [
            FrameFace(*location, face)
            for location, face in zip(crop_locations, self.reconstructor(crops, landmarks, identity), strict=True)
        ]


def _compute_crop_roll(roll: float) -> float:
    """Return the crop's rotation: the part of `roll` beyond the networks' training range, or all of it from 90°."""
    residual_roll = np.radians(np.interp(np.degrees(abs(roll)), [0, 25, 60, 90], [0, 25, 25, 0]))
    return 0 if np.isclose(residual_roll, abs(roll)) else float(roll - np.sign(roll) * residual_roll)


class _IdentityTracker:
    """An embedding-based tracker of one identity, which is selected in the first image that has a face."""

    def __init__(self, aligned_locator: FaceLocator, locator: FaceLocator, face_index: int | None) -> None:
        self.aligned_locator = aligned_locator
        self.locator = locator
        self.face_index = face_index
        self.tracker = Tracker()
        self.track_id: int | None = None
        self.trust_lips = False

    def iter_views(self, frames: Iterator[video.Frame]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the images that show the identity, with its landmarks. The tracks never advance past the last one."""
        return ((frame.image, points) for frame, points in self.iter_landmarks(frames, 0) if points is not None)

    def iter_landmarks(
        self, frames: Iterator[video.Frame], thread_count: int = THREAD_COUNT
    ) -> Generator[FrameLandmarks, None, None]:
        """Yield `frames` with the identity's landmarks, or None. Only the matching of tracks is sequential."""

        def detect_faces(frame: video.Frame) -> tuple[video.Frame, list[Detection], list[np.ndarray] | None]:
            detections = self._detect_faces(frame.image)
            return frame, detections, self.locator.compute_embeddings(frame.image, detections)

        def predict_landmarks(frame_and_face: tuple[video.Frame, Detection | None]) -> FrameLandmarks:
            frame, face = frame_and_face
            return frame, None if face is None else self.locator.predict_landmarks(frame.image, face, self.trust_lips)

        with closing(map_in_threads(detect_faces, frames, thread_count)) as results:
            faces = ((frame, self._match_track(detections, embeddings)) for frame, detections, embeddings in results)
            yield from map_in_threads(predict_landmarks, faces, thread_count)

    def predict_image_landmarks(self, image: np.ndarray) -> np.ndarray | None:
        detections = self._detect_faces(image)
        return self.locator.predict_landmarks(image, detections[self._select_face(detections)]) if detections else None

    def _detect_faces(self, image: np.ndarray) -> list[Detection]:
        detections = self.aligned_locator.detect_faces(image, exhaustive=self.face_index is not None)
        # Ignore a small roll, as in training.
        return [face if _compute_crop_roll(face.roll) else face._replace(roll=0) for face in detections]

    def _match_track(self, detections: list[Detection], embeddings: list[np.ndarray] | None) -> Detection | None:
        """Update the tracks with the `detections` of the next frame, and return that of the tracked identity."""
        if not detections:
            return None
        track_ids = self.tracker([face.box for face in detections], embeddings)
        if self.track_id is None:
            self.track_id = track_ids[self._select_face(detections)]
        return detections[track_ids.index(self.track_id)] if self.track_id in track_ids else None

    def _select_face(self, detections: list[Detection]) -> int:
        if self.face_index is None:
            return 0
        if not 1 <= self.face_index <= len(detections):
            raise UserError(
                f"face must be from 1 to {len(detections)}, the number of detected faces, but got {self.face_index}."
            )
        return int(np.argsort([boxes.compute_centre(face.box)[0] for face in detections])[self.face_index - 1])
