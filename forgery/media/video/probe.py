"""The timing of a video file, and the selection of frames by it."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from forgery.errors import UnreadableError
from forgery.media.timing import VideoInfo
from forgery.media.video.container import get_video_streams, open_video

MAX_SAMPLE_COUNT = 10_000  # or the frame count, if greater; two frames can declare a duration of years


def _demux_frame_packets(container: InputContainer) -> Iterator[av.Packet]:
    return (
        packet for packet in container.demux(get_video_streams(container)[0]) if packet.size and not packet.is_discard
    )


def probe_video(path: str | Path, use_timestamps: bool = True) -> VideoInfo:
    """Return the timing of `path`, from its packets, because headers are unreliable.

    If `use_timestamps` is False, or the packets have no usable timestamps, the declared rate is taken as constant.
    """
    with open_video(path) as container:
        stream = get_video_streams(container)[0]
        packets = [(packet.pts, packet.dts, packet.duration or 0) for packet in _demux_frame_packets(container)]
        if not packets:
            raise UnreadableError(f"{path}: has no frames, expected at least 1 in its video stream")
        rate = stream.average_rate or stream.guessed_rate or 25
        declared_rate, time_base = Fraction(rate.numerator, rate.denominator), float(stream.time_base or 0)
        last_start, last_duration = max((pts or dts or 0, duration) for pts, dts, duration in packets)
        end_seconds = last_start * time_base + max(last_duration * time_base * use_timestamps, float(1 / declared_rate))
        if missing_seconds := _compute_missing_seconds(container, end_seconds):
            raise UnreadableError(f"{path}: is truncated, about {missing_seconds:.1f} s before its declared end")
        info = VideoInfo(len(packets), declared_rate)
        if use_timestamps and (timestamps := _sort_timestamps(packets)):
            start_times = [timestamp * time_base for timestamp in timestamps]
            info = VideoInfo.from_timestamps(start_times, last_duration * time_base, declared_rate)
        return replace(info, is_truncated=_has_truncated_packet(path, container))


def _sort_timestamps(packets: list[tuple[int | None, int | None, int]]) -> list[int]:
    """Return the frames' start times from (pts, dts, duration) `packets`, or [] if any is missing or they restart."""
    presentation_times = [pts for pts, _, _ in packets if pts is not None]
    decoding_times = [dts for _, dts, _ in packets if dts is not None]
    if any(later < earlier for earlier, later in pairwise(decoding_times)):  # concatenated MPEG streams
        return []
    return next((sorted(times) for times in (presentation_times, decoding_times) if len(times) == len(packets)), [])


def _has_truncated_packet(path: str | Path, container: InputContainer) -> bool:
    """Return whether an MPEG program or transport stream ends in an incomplete packet."""
    if container.format.name == "mpegts":
        return all((container.size or 0) % packet_size for packet_size in (188, 192))
    if container.format.name != "mpeg":
        return False
    with open_video(path, fflags="noparse+nofillin") as unparsed_container:
        return any(packet.is_corrupt for packet in unparsed_container.demux())


def _compute_missing_seconds(container: InputContainer, end_seconds: float) -> float:
    """Return the declared duration minus `end_seconds`, or 0 if the file is complete or declares no duration."""
    stream = get_video_streams(container)[0]
    if "mp4" in container.format.name:  # the MP4 index stores each frame's byte offset
        index = stream.index_entries
        is_truncated = len(index) and index[len(index) - 1].pos + index[len(index) - 1].size > (container.size or 0)
        return max(float((stream.duration or 0) * (stream.time_base or 0)) - end_seconds, 0.1) if is_truncated else 0
    if container.format.name == "avi":
        declared_seconds = float(stream.frames * (stream.time_base or 0))
    elif duration_tag := stream.metadata.get("DURATION"):  # Matroska's HH:MM:SS tag
        declared_seconds = sum(float(part) * 60**power for power, part in enumerate(reversed(duration_tag.split(":"))))
    else:
        return 0
    return declared_seconds - end_seconds if end_seconds < 0.9 * declared_seconds - 0.2 else 0


def sample_evenly(length: int, sample_count: int) -> list[int]:
    """Return at most `sample_count` evenly spaced indices from 0 to `length` - 1."""
    return np.linspace(0, length - 1, min(sample_count, length)).round().astype(int).tolist()


def select_ticks(info: VideoInfo, frames: int | None) -> list[int]:
    """Return `frames` evenly spaced ticks, or one per second if `frames` is None."""
    max_count = max(info.frame_count, MAX_SAMPLE_COUNT)
    if frames is None:
        step = max(float(info.frame_rate), info.tick_count / max_count)
        return np.unique(np.arange(0, info.tick_count, step).astype(int)).tolist()
    return sample_evenly(info.tick_count, min(frames, max_count))


def select_frame_indices(info: VideoInfo, frames: int | None) -> list[int]:
    """Return the indices of the distinct frames that are displayed at `select_ticks(info, frames)`."""
    return sorted(set(map(info.get_frame_index, select_ticks(info, frames))))
