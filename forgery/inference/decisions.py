"""Verdicts for each face, each track and the whole file, from the faces' logits. docs/predict.md states the rules."""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from forgery.detection.attribution import UNKNOWN_TYPE, Attribution
from forgery.detection.calibration import Calibration, to_probability
from forgery.inference.prediction import FaceObservation, Prediction
from forgery.reports import PredictionRecord

MIN_OBSERVATIONS = 4  # for a verdict on a track; a quarter of the sampled frames suffices if that is fewer
MIN_SEGMENT_OBSERVATIONS = 3
MIN_SEGMENT_SECONDS = 0.39
MAX_INTERRUPTION_SECONDS = 0.5  # a shorter absence or fall in score does not end a segment
SEGMENT_FALSE_ALARM_FRACTION = 0.2  # of a video's false-alarm rate; whole tracks get the remainder
WITHIN_TRACK_STD_RATIO = 0.5  # score deviation within one real track, divided by that between identities
Observations = list[FaceObservation]


class Decision(NamedTuple):
    score: float
    verdict: str | None
    flags: list[str]
    kind: str | None = None


@dataclass(frozen=True)
class DecisionRule:
    calibration: Calibration
    is_clip_model: bool = False
    attribution: Attribution | None = None

    def build_record(self, prediction: Prediction) -> PredictionRecord:
        """Return the fields of a predictions.jsonl record that are derived from the logits in `prediction`."""
        record: PredictionRecord = {
            "status": prediction.status,
            "score": None,
            "verdict": None,
            "flags": [],
            "kind": None,
        }
        decisions, details = (
            self._classify_video(prediction) if prediction.frame_count else self._classify_image(prediction.faces)
        )
        if decisions:
            record |= max(decisions, key=self._get_priority)._asdict()
        return record | details | ({"reason": prediction.reason} if prediction.reason else {})

    def is_suspect(self, score: float) -> bool:
        """Return whether `score` exceeds the fake threshold for a single face."""
        return self.calibration.threshold is not None and score > self.calibration.threshold

    def _get_priority(self, decision: Decision) -> tuple[int, float]:
        """Return the sort key that selects a file's decision: fake, then uncertain or suspect, real, and flagged."""
        if decision.verdict == "fake":
            return 3, decision.score
        if "uncertain" in decision.flags or self.is_suspect(decision.score):
            return 2, decision.score
        return 0 if decision.flags else 1, decision.score

    def _classify_image(self, faces: Observations) -> tuple[list[Decision], PredictionRecord]:
        threshold = self.calibration.compute_fake_threshold(sum(not face.flags for face in faces))
        decisions = [self._classify_mean([face], face.flags, threshold) for face in faces]
        entries = list(map(_build_face_entry, faces, decisions))
        return decisions, {"faces": entries, "thresholds": self._build_thresholds_entry(threshold)}

    def _classify_video(self, prediction: Prediction) -> tuple[list[Decision], PredictionRecord]:
        tracks = prediction.tracks
        flags = {track: get_track_flags(faces, prediction.frame_count) for track, faces in tracks.items()}
        unflagged_count = sum(not track_flags for track_flags in flags.values())
        threshold = self.calibration.compute_fake_threshold(unflagged_count / (1 - SEGMENT_FALSE_ALARM_FRACTION))
        decisions, track_entries, segments = [], [], []
        for track, faces in tracks.items():
            outlier_threshold = self._compute_outlier_threshold(faces, sum(map(len, tracks.values())))
            absence_times = sorted(set(prediction.sample_times) - {face.seconds for face in faces})
            fake_segments = self._find_fake_segments(faces, flags[track], threshold, outlier_threshold, absence_times)
            decision = self._classify_track(faces, fake_segments, flags[track], threshold, outlier_threshold)
            decisions.append(decision)
            track_entries.append({"track": track, "frames": len(faces), **decision._asdict()})
            segments += fake_segments
        segment_faces = {(face.frame, face.track) for segment in segments for face in segment}
        face_entries = [
            self._build_frame_entry(face, (face.frame, face.track) in segment_faces, threshold)
            for face in prediction.faces
        ]
        return decisions, {
            "faces": sorted(face_entries, key=lambda entry: (entry["frame"], entry["track"])),
            "tracks": sorted(track_entries, key=lambda entry: entry["track"]),
            "segments": sorted(map(self._build_segment_entry, segments), key=lambda entry: entry["start"]),
            "frames": prediction.frame_count,
            "faceless_frames": prediction.faceless_frame_count,
            "seconds": round(prediction.seconds, 3),
            "thresholds": self._build_thresholds_entry(threshold),
        }

    def _classify_track(
        self,
        faces: Observations,
        fake_segments: list[Observations],
        flags: list[str],
        threshold: float | None,
        outlier_threshold: float,
    ) -> Decision:
        """Classify the track `faces` by its mean logit, unless a fake or suspect segment overrides that decision."""
        decision = self._classify_mean(select_uniform_observations(faces), flags, threshold)
        if decision.verdict == "fake":
            return decision
        if fake_segments:
            return self._classify_mean(max(fake_segments, key=compute_mean_logit), [], threshold)
        if decision.verdict == "real" and self._has_suspect_segment(faces, outlier_threshold):
            return decision._replace(verdict=None, flags=["uncertain"])
        return decision

    def _has_suspect_segment(self, faces: Observations, outlier_threshold: float) -> bool:
        """Return whether a window or a flagged face is suspect, or an outlier window exceeds the real threshold."""
        segment_scores = [self._compute_score(faces[window]) for window in self._iter_windows(faces)]
        flagged_scores = [self._compute_score([face]) for face in faces if face.flags]
        max_real_score = max(outlier_threshold, self.calibration.effective_real_threshold or 0)
        return any(map(self.is_suspect, segment_scores + flagged_scores)) or any(
            score > max_real_score for score in segment_scores
        )

    def _find_fake_segments(
        self,
        faces: Observations,
        flags: list[str],
        threshold: float | None,
        outlier_threshold: float,
        absence_times: list[float],
    ) -> list[Observations]:
        """Return the segments above `threshold`. `absence_times` are the samples that lack the track `faces`."""
        if threshold is None:
            return []
        uniform_faces = select_uniform_observations(faces)
        is_fake = self._classify_mean(uniform_faces, flags, threshold).verdict == "fake"
        window_threshold = threshold if is_fake else max(threshold, outlier_threshold)
        windows = [
            window for window in self._iter_windows(faces) if self._compute_score(faces[window]) > window_threshold
        ]
        is_covered = np.zeros(len(faces), bool)
        for window in windows:
            is_covered[window] |= not get_majority_flags(faces[window])
        segments = [
            segment
            for span in _find_runs(is_covered.tolist())
            for segment in self._split_at_interruptions(faces[span], threshold, absence_times)
        ]
        if is_fake and not segments:
            return self._split_at_interruptions(uniform_faces, threshold, absence_times)
        return segments

    def _split_at_interruptions(
        self, faces: Observations, threshold: float, absence_times: list[float]
    ) -> list[Observations]:
        """Trim `faces` to scores above `threshold`, and split them where the identity is absent or scores as real."""
        scores = [self._compute_score([face]) for face in faces]
        real_threshold = self.calibration.effective_real_threshold or self.calibration.threshold or 0
        fake_indices = [index for index, score in enumerate(scores) if score > threshold]
        segments = [[faces[index]] for index in fake_indices[:1]]
        for previous, index in pairwise(fake_indices):
            start, end = faces[previous].seconds, faces[index].seconds
            is_absent = bisect(absence_times, start) < bisect(absence_times, end)
            if end - start > MAX_INTERRUPTION_SECONDS and (is_absent or min(scores[previous:index]) < real_threshold):
                segments.append([faces[index]])
            else:
                segments[-1] += faces[previous + 1 : index + 1]
        return [segment for segment in segments if self._compute_score(segment) > threshold]

    def _compute_outlier_threshold(self, faces: Observations, video_face_count: int) -> float:
        """Return the score that a real video's segments exceed only at their fraction of the false-alarm rate."""
        calibration = self.calibration
        logits = [face.logit for face in select_uniform_observations(faces)]
        baseline_log_odds = calibration.to_log_odds(float(np.quantile(logits, 0.25)))
        segment_count = max(video_face_count / MIN_SEGMENT_OBSERVATIONS, 1)
        segment_rate = SEGMENT_FALSE_ALARM_FRACTION * (calibration.false_alarm_rate or 1)
        margin = WITHIN_TRACK_STD_RATIO * calibration.tail * math.log(segment_count / segment_rate)
        return float(to_probability(baseline_log_odds + margin))

    def _iter_windows(self, faces: Observations) -> Iterator[slice]:
        """Yield the shortest valid window that starts at each of `faces`. For a clip model, one clip is a window."""
        min_count, min_seconds = (1, 0) if self.is_clip_model else (MIN_SEGMENT_OBSERVATIONS, MIN_SEGMENT_SECONDS)
        times = np.array([face.seconds for face in faces])
        for start, last_index in enumerate(np.searchsorted(times, times + min_seconds)):
            if (end := max(last_index + 1, start + min_count)) <= len(faces):
                yield slice(start, end)

    def _classify_mean(self, faces: Sequence[FaceObservation], flags: list[str], threshold: float | None) -> Decision:
        """Return the decision on the mean logits of `faces`. Flagged faces and those called real get no fake type."""
        decision = self._apply_thresholds(faces, flags, threshold)
        if not self.attribution or flags or decision.verdict == "real":
            return decision
        class_logits = np.array([face.class_logits for face in faces]).mean(axis=0, keepdims=True)
        if (name := str(self.attribution.classify_faces(class_logits)[0])) != "real":
            return decision._replace(kind=name)
        return decision._replace(kind=UNKNOWN_TYPE if decision.verdict == "fake" else None)

    def _apply_thresholds(
        self, faces: Sequence[FaceObservation], flags: list[str], threshold: float | None
    ) -> Decision:
        score, real_threshold = self._compute_score(faces), self.calibration.effective_real_threshold
        if flags or threshold is None or real_threshold is None:
            return Decision(score, None, flags)
        if score > threshold:
            return Decision(score, "fake", [], _classify_fake_type(faces))
        return Decision(score, "real", []) if score < real_threshold else Decision(score, None, ["uncertain"])

    def _build_frame_entry(self, face: FaceObservation, in_segment: bool, threshold: float | None) -> PredictionRecord:
        """Return the entry of `face` in a video. One frame is weak evidence, so it is fake only if `in_segment`."""
        decision = self._classify_mean([face], face.flags, threshold)
        if decision.verdict == "fake" and not in_segment:
            decision = Decision(decision.score, None, ["uncertain"])
        start, end = (round(seconds, 3) for seconds in face.display_interval)
        position = {"frame": face.frame, "seconds": start, "end": end, "track": face.track}
        return _build_face_entry(face, decision) | position

    def _build_segment_entry(self, segment: Observations) -> PredictionRecord:
        start, end = round(segment[0].display_interval[0], 3), round(segment[-1].display_interval[1], 3)
        return {"track": segment[0].track, "start": start, "end": end, "score": self._compute_score(segment)}

    def _build_thresholds_entry(self, threshold: float | None) -> PredictionRecord:
        return {"real": self.calibration.effective_real_threshold, "fake": threshold}

    def _compute_score(self, faces: Sequence[FaceObservation]) -> float:
        return float(self.calibration.to_score(compute_mean_logit(faces)))


def compute_mean_logit(faces: Sequence[FaceObservation]) -> float:
    return sum(face.logit for face in faces) / len(faces)


def select_uniform_observations(faces: Observations) -> Observations:
    """Return the uniformly sampled `faces`, or all of them if fewer than `MIN_OBSERVATIONS` are uniform."""
    uniform_faces = [face for face in faces if not face.is_refinement]
    return uniform_faces if len(uniform_faces) >= MIN_OBSERVATIONS else faces


def get_majority_flags(faces: Sequence[FaceObservation]) -> list[str]:
    """Return the flags that are set on more than half of `faces`."""
    counts = Counter(flag for face in faces for flag in face.flags)
    return [flag for flag, count in counts.items() if 2 * count > len(faces)]


def get_track_flags(faces: Sequence[FaceObservation], frame_count: int) -> list[str]:
    flags = get_majority_flags(faces)
    if len(faces) < min(MIN_OBSERVATIONS, math.ceil(frame_count / 4)):
        flags.append("too_few_frames")
    return flags


def _find_runs(values: list[bool]) -> list[slice]:
    """Return the slice of each maximal run of True in `values`."""
    runs = (list(indices) for value, indices in groupby(range(len(values)), values.__getitem__) if value)
    return [slice(run[0], run[-1] + 1) for run in runs]


def _classify_fake_type(faces: Sequence[FaceObservation]) -> str | None:
    if faces[0].generated is None:
        return None
    return "generated" if sum(face.generated or 0 for face in faces) > 0 else "edited"


def _build_face_entry(face: FaceObservation, decision: Decision) -> PredictionRecord:
    roll_degrees = round(float(np.degrees(face.roll)), 1)
    return {"box": face.box.round(1).tolist(), **decision._asdict(), "roll": roll_degrees}
