"""Heatmaps and boxes of a prediction, drawn on its image or on the frames of its video."""

from contextlib import closing
from itertools import batched, chain
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from forgery.inference.detector import Detector
from forgery.inference.prediction import FaceObservation, Prediction
from forgery.inference.result import merge_face_maps
from forgery.media.images import downscale_image
from forgery.parallel.threads import map_in_threads
from forgery.reports import PredictionRecord
from forgery.reports.overlays import draw_box, overlay_heatmap

MAX_OVERLAY_PIXELS_PER_SIDE = 1280


class Canvas(NamedTuple):
    """An image downscaled for display, and the `scale` factor that was applied."""

    image: np.ndarray
    scale: float

    @classmethod
    def from_image(cls, image: np.ndarray) -> Self:
        scale = min(MAX_OVERLAY_PIXELS_PER_SIDE / max(image.shape), 1)
        height, width = (max(round(size * scale), 1) for size in image.shape[:2])
        return cls(downscale_image(image, (width, height)), scale)

    def draw_faces(self, faces: list[FaceObservation], entries: list[PredictionRecord]) -> np.ndarray:
        """Return the image with the maps and boxes of `faces`, labelled from their record's `entries`."""
        overlay = overlay_heatmap(
            self.image, merge_face_maps(faces, self.image.shape, self.scale), fade_low_values=True
        )
        for face, entry in zip(faces, entries, strict=True):
            track_prefix = f"#{face.track + 1} " if len(faces) > 1 or face.track else ""
            label = f"{track_prefix}{entry['score']:.2f} {entry['verdict'] or '?'}"
            draw_box(overlay, (face.box * self.scale).tolist(), face.roll, label, entry["verdict"])
        return overlay


def find_highest_scoring_frame(record: PredictionRecord) -> int:
    """Return the index of the highest-scoring frame in the track that determined the score of `record`."""
    track = min(record["tracks"], key=lambda entry: abs(entry["score"] - record["score"]))["track"]
    faces = [face for face in record["faces"] if face["track"] == track]
    return int(max(faces, key=lambda face: face["score"])["frame"])


def render_frame_overlay(path: Path, prediction: Prediction, record: PredictionRecord, frame_index: int) -> np.ndarray:
    from forgery.media.frame_source import FrameSource

    [frame] = FrameSource.from_file(path).read_frames([frame_index])
    faces = sorted((face for face in prediction.faces if face.frame == frame_index), key=lambda face: face.track)
    entries = [entry for entry in record["faces"] if entry["frame"] == frame_index]
    return Canvas.from_image(frame.image).draw_faces(faces, entries)


def write_overlay_video(detector: Detector, source_path: Path, output_path: Path, thread_count: int) -> None:
    """Write `source_path` with overlays to `output_path`. Each frame, or each clip, is scored independently."""
    from forgery.media import video

    crop_config = detector.metadata.crop
    clip_span = (crop_config.frames - 1) * crop_config.stride + 1
    frame_rate = video.probe_video(source_path).frame_rate
    shape = Canvas.from_image(video.read_largest_frame(source_path)).image.shape

    def draw_overlays(chunk: tuple[video.Frame, ...]) -> list[tuple[np.ndarray, float]]:
        clip = [frame.image for frame in chunk[:: crop_config.stride]]
        faces = detector.cropper.crop_faces(clip) if len(chunk) == clip_span else []
        detector.score_faces(faces)
        entries = detector.build_record(Prediction(faces))["faces"]
        return [(Canvas.from_image(frame.image).draw_faces(faces, entries), frame.seconds) for frame in chunk]

    chunks = batched(video.read_frames(source_path), clip_span)
    with (
        video.write_video(output_path, frame_rate, audio_source=source_path, shape=shape) as write_frame,
        closing(map_in_threads(draw_overlays, chunks, thread_count)) as drawn_chunks,
    ):
        for overlay, seconds in chain.from_iterable(drawn_chunks):
            write_frame(overlay, seconds)
