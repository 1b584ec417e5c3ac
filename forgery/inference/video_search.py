"""Video scoring in two passes: samples that are uniform in time, then refinement samples around the suspect ones."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import batched
from typing import Literal, NamedTuple

from forgery.errors import UnreadableError, UserError
from forgery.faces import boxes
from forgery.faces.track import NEARBY_MATCH_THRESHOLD, Tracker
from forgery.inference.cropping import FaceCropper
from forgery.inference.decisions import MIN_OBSERVATIONS, DecisionRule, compute_mean_logit
from forgery.inference.prediction import FaceObservation, Prediction
from forgery.media.clips import build_clips, collect_frame_indices, group_into_clips, to_frame_clips
from forgery.media.frame_source import FrameSource
from forgery.media.timing import VideoInfo
from forgery.media.video import Frame, select_ticks
from forgery.parallel.threads import map_in_threads
from forgery.plurals import format_count

FrameSelection = int | Literal["auto"] | None
ProgressCallback = Callable[[int, int], None]  # called with the completed and the total clip count
MIN_AUTO_FRAMES = 32
CLIPS_PER_SCORING_CALL = 16
REFINEMENT_OFFSETS_SECONDS = (-0.4, -0.2, 0.2, 0.4)
MIN_REFINEMENT_RATE = 5  # ticks per second at which the offsets fall on distinct ticks
TRUNCATION_NOTE = "the file appears to be truncated, and only its decodable frames were scored"


class _FrameFaces(NamedTuple):
    frame_index: int
    seconds: float
    faces: list[FaceObservation]

    def observe_at(self, tick: int, info: VideoInfo) -> list[FaceObservation]:
        """Return copies of the scored `faces` for the sample at `tick`, during which their frame is displayed."""
        held_seconds = info.get_held_seconds(tick)
        return [
            replace(face, tick=tick, seconds=self.seconds + held_seconds, held_seconds=held_seconds)
            for face in self.faces
        ]


@dataclass(frozen=True)
class VideoSearch:
    cropper: FaceCropper
    score_faces: Callable[[Sequence[FaceObservation]], None]
    decision_rule: DecisionRule
    report_progress: ProgressCallback | None = None
    thread_count: int = 0  # that detect faces; with 0, all stages run in the calling thread

    def __call__(self, video: FrameSource, frames: FrameSelection) -> Prediction:
        crop_config = self.cropper.crop_config
        info, centre_ticks = self._select_uniform_ticks(video.info, frames)
        video = video._replace(info=info)
        if not (clips := build_clips(centre_ticks, info.tick_count, crop_config.frames, crop_config.stride)):
            reason = f"the video is shorter than one clip of {crop_config.frames} frames at stride {crop_config.stride}"
            return Prediction(failure="too_short", reason=reason)
        if not (scored_frames := self._score_uniform_clips(video, clips)) and video.damaged_packets:
            raise UnreadableError("not a readable video (none of the sampled frames could be decoded)")
        prediction = Prediction(seconds=info.seconds)
        for tick in (clip[len(clip) // 2] for clip in clips):
            if frame := scored_frames.get(info.get_frame_index(tick)):
                observations = frame.observe_at(tick, info)
                prediction.observations += observations
                prediction.sample_times.append(frame.seconds + info.get_held_seconds(tick))
                prediction.frame_count += 1
                prediction.faceless_frame_count += not observations
        if frames == "auto" and not crop_config.is_clip and info.seconds > 0.3 * len(clips):
            anchors = self._select_anchors(prediction)
            prediction.observations += self._score_refinements(video, anchors, set(centre_ticks), scored_frames)
        prediction.faces = [face for frame in scored_frames.values() for face in frame.faces]
        prediction.reason = "; ".join(_describe_damage(video))
        return prediction

    def _select_uniform_ticks(self, info: VideoInfo, frames: FrameSelection) -> tuple[VideoInfo, list[int]]:
        """Return the timing to sample by, and each clip's centre tick. All frames of a clip count towards `frames`."""
        clip_length = self.cropper.crop_config.frames
        if frames != "auto":
            if frames is not None and (isinstance(frames, str | float) or frames < 0):
                raise UserError(f'frames={frames} must be "auto", a positive integer, or 0 for one frame per second.')
            return info, select_ticks(info, math.ceil(frames / clip_length) if frames else None)
        clip_count = max(math.ceil(MIN_AUTO_FRAMES / clip_length), math.ceil(info.seconds) + 1)
        ticks = select_ticks(info, clip_count)
        if clip_length > 1 or info.frame_rate >= MIN_REFINEMENT_RATE:
            return info, ticks
        # At a low frame rate, one frame is displayed for several samples.
        factor = math.ceil(MIN_REFINEMENT_RATE / info.frame_rate)
        info = info.subdivide_ticks(factor)
        return info, [tick * factor for tick in ticks] if len(ticks) == clip_count else select_ticks(info, clip_count)

    def _score_uniform_clips(self, video: FrameSource, clips: list[list[int]]) -> dict[int, _FrameFaces]:
        """Detect, track and score the faces of `clips`, and return them by the index of each middle frame."""
        tracker = Tracker()

        def assign_tracks(frame: _FrameFaces) -> _FrameFaces:
            tracks = tracker([face.box for face in frame.faces], [face.embedding for face in frame.faces])
            for face, track in zip(frame.faces, tracks, strict=True):
                face.track = track
            return frame

        return self._score_clips(video, to_frame_clips(clips, video.info), assign_tracks)

    def _select_anchors(self, prediction: Prediction) -> list[FaceObservation]:
        """Return the highest-scoring suspect observations of `prediction`, in tracks whose mean is not suspect."""
        suspect_faces = []
        for faces in prediction.tracks.values():
            if len(faces) < MIN_OBSERVATIONS or not self._is_suspect(faces):
                suspect_faces += [face for face in faces if self._is_suspect([face])]
        return sorted(suspect_faces, key=lambda face: -face.logit)[: max(prediction.frame_count // 10, 8)]

    def _score_refinements(
        self,
        video: FrameSource,
        anchors: list[FaceObservation],
        uniform_ticks: set[int],
        scored_frames: dict[int, _FrameFaces],
    ) -> list[FaceObservation]:
        """Return observations around `anchors`. New frames are added to `scored_frames`."""
        info = video.info
        anchors_by_frame: dict[int, list[FaceObservation]] = defaultdict(list)
        tracks_by_tick: dict[int, set[int]] = defaultdict(set)
        for anchor in anchors:
            for tick in (anchor.tick + round(offset * info.frame_rate) for offset in REFINEMENT_OFFSETS_SECONDS):
                if 0 <= tick < info.tick_count and tick not in uniform_ticks:
                    anchors_by_frame[info.get_frame_index(tick)].append(anchor)
                    tracks_by_tick[tick].add(anchor.track)

        def keep_anchored_faces(frame: _FrameFaces) -> _FrameFaces:
            matched_faces = []
            for face in frame.faces:
                if matches := [anchor for anchor in anchors_by_frame[frame.frame_index] if _is_same_face(anchor, face)]:
                    face.track = matches[0].track
                    matched_faces.append(face)
            return frame._replace(faces=matched_faces)

        clips = [[index] for index in sorted(anchors_by_frame.keys() - scored_frames.keys())]
        scored_frames |= self._score_clips(video, clips, keep_anchored_faces)
        return [
            replace(face, is_refinement=True)
            for tick, tracks in tracks_by_tick.items()
            if (index := info.get_frame_index(tick)) in scored_frames
            for face in scored_frames[index].observe_at(tick, info)
            if face.track in tracks
        ]

    def _is_suspect(self, faces: list[FaceObservation]) -> bool:
        return self.decision_rule.is_suspect(float(self.decision_rule.calibration.to_score(compute_mean_logit(faces))))

    def _score_clips(
        self, video: FrameSource, clips: list[list[int]], select_faces: Callable[[_FrameFaces], _FrameFaces]
    ) -> dict[int, _FrameFaces]:
        """Score the faces of `clips` that `select_faces` returns. It is called in time order.

        The calling thread decodes, while other threads detect faces and wait for the network.
        """

        def detect_faces(clip: list[Frame]) -> _FrameFaces:
            middle_frame = clip[len(clip) // 2]
            faces = self.cropper.crop_faces([frame.image for frame in clip], compute_embeddings=True)
            for face in faces:
                face.frame, face.seconds = middle_frame.index, middle_frame.seconds
                face.frame_duration = video.info.get_frame_duration(middle_frame.index)
            return _FrameFaces(middle_frame.index, middle_frame.seconds, faces)

        def score_frames(frames: Sequence[_FrameFaces]) -> Sequence[_FrameFaces]:
            self.score_faces([face for frame in frames for face in frame.faces])
            return frames

        with closing(map_in_threads(detect_faces, self._decode_clips(video, clips), self.thread_count)) as frames:
            batches = batched(map(select_faces, frames), CLIPS_PER_SCORING_CALL)
            scored_batches = map_in_threads(score_frames, batches, min(self.thread_count, 1))
            return {frame.frame_index: frame for batch in scored_batches for frame in batch}

    def _decode_clips(self, video: FrameSource, clips: list[list[int]]) -> Iterator[list[Frame]]:
        indexed_frames = ((frame.index, frame) for frame in video.read_frames(collect_frame_indices(clips)))
        for clip_index, clip in enumerate(group_into_clips(indexed_frames, clips)):
            if self.report_progress:
                self.report_progress(clip_index, len(clips))
            yield clip


def _is_same_face(anchor: FaceObservation, face: FaceObservation) -> bool:
    """Compare boxes and embeddings. After a cut, another identity is often at the same position."""
    if boxes.compute_overlap(anchor.box, face.box) <= 0.5:
        return False
    if anchor.embedding is None or face.embedding is None:
        return True
    return bool(anchor.embedding @ face.embedding >= NEARBY_MATCH_THRESHOLD)


def _describe_damage(video: FrameSource) -> Iterator[str]:
    if video.info.is_truncated:
        yield TRUNCATION_NOTE
    if video.damaged_packets:
        yield f"skipped {format_count(len(video.damaged_packets), 'frame')} that could not be decoded"
