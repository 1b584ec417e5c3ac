"""Frame sequences for video models. A single frame is a clip of length 1."""

from collections.abc import Iterable, Iterator

from forgery.media.timing import VideoInfo


def build_clips(centre_ticks: Iterable[int], tick_count: int, length: int, stride: int) -> list[list[int]]:
    """Return the ticks of a clip around each of `centre_ticks`, shifted to lie within `tick_count`.

    The result is empty if the video is shorter than one clip.
    """
    span = (length - 1) * stride + 1
    starts = {min(max(centre - length // 2 * stride, 0), tick_count - span) for centre in centre_ticks}
    return [list(range(start, start + span, stride)) for start in sorted(starts) if start >= 0]


def to_frame_clips(tick_clips: list[list[int]], info: VideoInfo) -> list[list[int]]:
    """Convert `tick_clips` to frame indices. Of the clips that share a middle frame, only the first is kept."""
    clips_by_middle: dict[int, list[int]] = {}
    for ticks in tick_clips:
        indices = list(map(info.get_frame_index, ticks))
        clips_by_middle.setdefault(indices[len(indices) // 2], indices)
    return list(clips_by_middle.values())


def collect_frame_indices(clips: list[list[int]]) -> list[int]:
    return sorted({index for clip in clips for index in clip})


def group_into_clips[T](indexed_frames: Iterable[tuple[int, T]], clips: list[list[int]]) -> Iterator[list[T]]:
    """Group the ascending `indexed_frames` into `clips`, buffering one clip. A clip with a missing frame is dropped."""
    remaining_frames, last_index = iter(indexed_frames), -1
    buffer: dict[int, T] = {}
    for clip in clips:
        buffer = {index: frame for index, frame in buffer.items() if index >= clip[0]}
        while last_index < clip[-1] and (indexed_frame := next(remaining_frames, None)):
            last_index, buffer[last_index] = indexed_frame
        if buffer.keys() >= set(clip):
            yield [buffer[index] for index in clip]
