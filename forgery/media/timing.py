"""The timing of a video's frames.

Frames are selected by *tick*: a frame index in a constant-rate copy of the video. In a constant-rate video, tick and
frame index are equal. Otherwise a frame has one tick for each 1 / `frame_rate` seconds for which it is displayed.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Self

import numpy as np

MIN_TICK_RATE, MAX_TICK_RATE = 10, 120  # for a variable frame rate
MAX_JITTER_SECONDS = 0.05  # of a constant-rate video's timestamps; also at most half a frame
MAX_END_ERROR_SECONDS = 0.5  # muxers extend or shorten the last frame to match the audio


@dataclass(frozen=True)
class VideoInfo:
    frame_count: int
    frame_rate: Fraction  # ticks per second
    is_truncated: bool = False  # ends mid-packet, in a format that stores no duration
    # Each frame's start and the last frame's end, in seconds from the first frame. Empty at a constant rate.
    frame_bounds: tuple[float, ...] = field(default=(), repr=False)

    @classmethod
    def from_timestamps(
        cls, start_times: Sequence[float], last_duration: float, declared_rate: Fraction | None = None
    ) -> Self:
        """Create an instance from ascending `start_times`. `last_duration` is 0 if it is unknown."""
        if start_times[-1] == start_times[0]:
            return cls(len(start_times), declared_rate or 1 / Fraction(last_duration))
        times = np.subtract(start_times, start_times[0])
        mean_interval = times[-1] / (len(times) - 1)
        jitter = np.abs(times - mean_interval * np.arange(len(times))).max()
        end_error = abs((last_duration or mean_interval) - mean_interval)
        if jitter < min(mean_interval / 2, MAX_JITTER_SECONDS) and end_error < MAX_END_ERROR_SECONDS:
            if declared_rate and abs(declared_rate * mean_interval - 1) < 0.05:
                return cls(len(times), declared_rate)
            return cls(len(times), 1 / Fraction(max(mean_interval, 0.001)).limit_denominator(60_000))
        rate = _estimate_tick_rate(np.diff(times))
        return cls(len(times), rate, frame_bounds=(*times.tolist(), float(times[-1] + max(last_duration, 1 / rate))))

    @property
    def seconds(self) -> float:
        return self.frame_bounds[-1] if self.frame_bounds else float(self.frame_count / self.frame_rate)

    @property
    def tick_count(self) -> int:
        return max(round(self.seconds * self.frame_rate), 1) if self.frame_bounds else self.frame_count

    def get_frame_index(self, tick: int) -> int:
        """Return the index of the frame that is displayed at the midpoint of `tick`."""
        if not self.frame_bounds:
            return tick
        return min(bisect_left(self.frame_bounds, (tick + 0.5) / self.frame_rate), self.frame_count) - 1

    def get_frame_duration(self, index: int) -> float:
        bounds = self.frame_bounds
        return bounds[index + 1] - bounds[index] if bounds else float(1 / self.frame_rate)

    def get_held_seconds(self, tick: int) -> float:
        """Return how long the frame of `tick` has been displayed when `tick` starts."""
        if not self.frame_bounds:
            return 0
        return max(tick / self.frame_rate - self.frame_bounds[self.get_frame_index(tick)], 0)

    def subdivide_ticks(self, factor: int) -> Self:
        bounds = self.frame_bounds or tuple((np.arange(self.frame_count + 1) / float(self.frame_rate)).tolist())
        return replace(self, frame_rate=self.frame_rate * factor, frame_bounds=bounds)

    def limit_frame_count(self, max_count: int) -> Self:
        return replace(
            self, frame_count=min(self.frame_count, max_count), frame_bounds=self.frame_bounds[: max_count + 1]
        )


def _estimate_tick_rate(intervals: np.ndarray) -> Fraction:
    """Return the rate of the frames whose interval is near the median. A mean cancels the timestamps' rounding."""
    median = np.quantile(intervals, 0.5, method="lower")
    typical_interval = intervals[np.abs(intervals - median) <= median / 2].mean()
    return Fraction(1 / np.clip(typical_interval, 1 / MAX_TICK_RATE, 1 / MIN_TICK_RATE)).limit_denominator(1001)
