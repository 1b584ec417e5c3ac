"""The template context for one scored file, shared by the viewer's page and its HTML download."""

import time
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from forgery.faces import boxes
from forgery.faces.crop import crop_image
from forgery.inference.overlays import Canvas, find_highest_scoring_frame
from forgery.inference.prediction import FaceObservation, Prediction
from forgery.inference.result import merge_face_maps
from forgery.media.frame_source import FrameSource
from forgery.media.images import read_image, to_jpeg
from forgery.reports import PredictionRecord
from forgery.reports.overlays import overlay_heatmap
from forgery.reports.pages import get_colourbar_url, to_data_url
from forgery.reports.score_scale import ScoreScale
from forgery.reports.timeline import compute_axis_seconds, format_timestamp, render_timeline
from forgery.reports.verdicts import NOT_JUDGED, Badge, get_decision_label
from forgery.viewer.descriptions import describe_decision, describe_record, describe_segments, describe_thresholds
from forgery.viewer.number_layout import select_number_sides
from forgery.viewer.rendering import render_template

CLOSE_UP_SIZE = 320
FaceWithRecord = tuple[FaceObservation, PredictionRecord]


@dataclass
class ResultView:
    name: str
    path: Path
    sha256: str
    prediction: Prediction
    record: PredictionRecord
    checked_at: str = field(default_factory=lambda: time.strftime("%Y-%m-%d %H:%M %Z"))

    @cached_property
    def scale(self) -> ScoreScale:
        return ScoreScale.from_record(self.record)

    @cached_property
    def context(self) -> dict[str, Any]:
        """Return the variables of the template result.html."""
        record = self.record
        context: dict[str, Any] = {
            "name": self.name,
            "result_id": self.path.stem,
            "badge": Badge.from_record(record),
            "summary": describe_record(record),
        }
        if record["status"] != "ok":
            return context | {"cards": []}
        context |= {
            "scale": self.scale,
            "thresholds": describe_thresholds(record, self.scale),
            "colourbar_url": get_colourbar_url(),
            "has_map": self.prediction.faces[0].map is not None,
        }
        return context | (self._build_video_context() if "tracks" in record else self._build_image_context())

    def render_html(self) -> str:
        return render_template("result.html", **self.context)

    def render_frame_html(self, frame_index: int) -> str:
        return render_template("frame.html", frame=self._build_frame_context(frame_index), result_id=self.path.stem)

    def _build_image_context(self) -> dict[str, Any]:
        image = read_image(self.path)
        numbered_faces = list(enumerate(_sort_in_reading_order(self.prediction.faces, self.record["faces"]), 1))
        cards = [
            self._build_card("Face", number, face_record) | _render_close_up(image, face)
            for number, (face, face_record) in numbered_faces
        ]
        return {"cards": cards, "frame": _render_frame(image, numbered_faces), "timeline": None}

    def _build_video_context(self) -> dict[str, Any]:
        record = self.record
        peak_faces = {track: max(faces, key=lambda face: face.logit) for track, faces in self.prediction.tracks.items()}
        peak_indices = sorted({face.frame or 0 for face in peak_faces.values()})
        close_ups = {
            track: _render_close_up(frame.image, face)
            for frame in FrameSource.from_file(self.path).read_frames(peak_indices)
            for track, face in peak_faces.items()
            if face.frame == frame.index
        }
        cards = []
        for track_record in record["tracks"]:
            track = track_record["track"]
            detail = (
                f"Seen in {track_record['frames']} checked frames, and shown here at "
                f"{format_timestamp(peak_faces[track].seconds)}. {describe_segments(record, track)}"
            )
            cards.append(self._build_card("Person", track + 1, track_record, detail) | close_ups[track])
        frame_index = find_highest_scoring_frame(record)
        intervals = {face["frame"]: (face["seconds"], face["end"]) for face in record["faces"]}
        return {
            "cards": cards,
            "frame": self._build_frame_context(frame_index),
            "timeline": render_timeline(record, frame_index),
            "timing": {
                "frames": [{"index": index, "start": start, "end": end} for index, (start, end) in intervals.items()],
                "duration": compute_axis_seconds(record),
                "peakFrameIndex": frame_index,
            },
        }

    def _build_frame_context(self, frame_index: int) -> dict[str, Any]:
        [frame] = FrameSource.from_file(self.path).read_frames([frame_index])
        faces = [face for face in self.prediction.faces if face.frame == frame_index]
        faces.sort(key=lambda face: face.track)
        track_records = {track_record["track"]: track_record for track_record in self.record["tracks"]}
        scores = "; ".join(
            f"person {face_record['track'] + 1} "
            + (
                f"is {NOT_JUDGED}"
                if get_decision_label(track_records[face_record["track"]]) == NOT_JUDGED
                else f"scores {self.scale.format_score(face_record['score'])}"
            )
            for face_record in self.record["faces"]
            if face_record["frame"] == frame_index
        )
        caption = f"At {format_timestamp(frame.seconds)}, {scores}."
        if frame_index == find_highest_scoring_frame(self.record):
            caption += " This is the most suspect frame."
        numbered_faces = [(face.track + 1, (face, track_records[face.track])) for face in faces]
        return _render_frame(frame.image, numbered_faces, caption)

    def _build_card(self, title: str, number: int, decision: PredictionRecord, detail: str = "") -> dict[str, Any]:
        return {
            "title": f"{title} {number}",
            "number": number,
            "score": decision["score"],
            "label": get_decision_label(decision),
            "description": describe_decision(decision, self.record["thresholds"]),
            "detail": detail,
        }


def _render_close_up(image: np.ndarray, face: FaceObservation) -> dict[str, str]:
    crop = crop_image(image, face.window, CLOSE_UP_SIZE, face.roll)
    return {
        "face_url": _to_jpeg_url(crop),
        "map_url": "" if face.map is None else _to_jpeg_url(overlay_heatmap(crop, face.map)),
    }


def _render_frame(
    image: np.ndarray, numbered_faces: list[tuple[int, FaceWithRecord]], caption: str = ""
) -> dict[str, Any]:
    """Return the context of frame.html. Boxes are in percent, so that CSS draws their numbers at a legible size."""
    canvas, size = Canvas.from_image(image), np.tile(image.shape[1::-1], 2)
    merged_map = merge_face_maps([face for _, (face, _) in numbered_faces], canvas.image.shape, canvas.scale)
    sides = select_number_sides([face.box for _, (face, _) in numbered_faces], size[:2])
    annotations = [
        {
            "number": number,
            "side": side,
            "label": get_decision_label(record),
            "box": (100 * face.box / size).clip(0, 100).round(2).tolist(),
        }
        for (number, (face, record)), side in zip(numbered_faces, sides, strict=True)
    ]
    return {
        "image_url": _to_jpeg_url(canvas.image),
        "map_url": _to_jpeg_url(overlay_heatmap(canvas.image, merged_map, fade_low_values=True)),
        "annotations": annotations,
        "aspect_ratio": size[0] / size[1],
        "caption": caption,
    }


def _sort_in_reading_order(faces: list[FaceObservation], records: list[PredictionRecord]) -> list[FaceWithRecord]:
    """Sort `faces` by row, then by x. A row holds the faces whose centre is above the bottom of its topmost face."""
    remaining = sorted(zip(faces, records, strict=True), key=lambda pair: boxes.compute_centre(pair[0].box)[1])
    ordered = []
    while remaining:
        row_length = sum(boxes.compute_centre(face.box)[1] <= remaining[0][0].box[3] for face, _ in remaining)
        ordered += sorted(remaining[:row_length], key=lambda pair: pair[0].box[0])
        remaining = remaining[row_length:]
    return ordered


def _to_jpeg_url(image: np.ndarray) -> str:
    return to_data_url(to_jpeg(image, 88), "jpeg")
