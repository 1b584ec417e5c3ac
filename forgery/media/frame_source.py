"""A common interface to a video file, an animated image or a sequence of decoded frames."""

from collections.abc import Callable, Collection, Iterator, Sequence
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from forgery.errors import UserError
from forgery.media.arrays import ImageInput, to_rgb
from forgery.media.files import is_video
from forgery.media.images import read_animation_durations, read_animation_frames
from forgery.media.timing import VideoInfo
from forgery.media.video import Frame, probe_video, read_frames


class FrameSource(NamedTuple):
    info: VideoInfo
    read_frames: Callable[[list[int]], Iterator[Frame]]  # takes ascending frame indices, and skips damaged frames
    damaged_packets: Collection[int] = ()  # positions of the packets that `read_frames` has failed to decode

    @classmethod
    def from_file(cls, path: Path) -> Self:
        if is_video(path):
            damaged_packets: set[int] = set()
            return cls(probe_video(path), partial(read_frames, path, on_damage=damaged_packets.add), damaged_packets)
        durations = read_animation_durations(path)
        start_times = np.cumsum([0, *durations[:-1]]).tolist()

        def iter_frames(indices: list[int]) -> Iterator[Frame]:
            for index, image in zip(indices, read_animation_frames(path, indices), strict=True):
                yield Frame(index, start_times[index], image)

        return cls(VideoInfo.from_timestamps(start_times, durations[-1]), iter_frames)

    @classmethod
    def from_images(cls, images: Sequence[ImageInput] | np.ndarray, fps: float) -> Self:
        if not len(images) or not 0 < fps < float("inf"):
            raise UserError(
                f"Expected at least one frame and a finite `fps` above 0, got {len(images)} frames and fps={fps}"
            )

        def iter_frames(indices: list[int]) -> Iterator[Frame]:
            return (Frame(index, index / float(fps), to_rgb(images[index])) for index in indices)

        return cls(VideoInfo(len(images), Fraction(float(fps))), iter_frames)
