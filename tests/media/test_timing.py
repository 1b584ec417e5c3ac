from fractions import Fraction

import numpy as np
import pytest

from forgery.media.timing import VideoInfo

NTSC_RATE = Fraction(30000, 1001)


def test_rounded_timestamps_keep_declared_constant_rate():
    start_times = (np.arange(900) / float(NTSC_RATE)).round(3)
    assert VideoInfo.from_timestamps(start_times, 0.033, NTSC_RATE) == VideoInfo(900, NTSC_RATE)


def test_declared_rate_is_ignored_if_timestamps_contradict_it():
    assert VideoInfo.from_timestamps(np.arange(50) / 25, 0.001, Fraction(1000)) == VideoInfo(50, Fraction(25))


def test_irregular_timestamps_determine_duration_and_rate():
    start_times = np.cumsum(np.random.default_rng(0).integers(25, 42, 1800)) / 1000
    info = VideoInfo.from_timestamps(start_times, 0, Fraction(1000))
    assert (info.seconds, float(info.frame_rate)) == pytest.approx((start_times[-1], 1 / 0.033), rel=0.01)


def test_held_last_frame_has_a_tick_for_each_period():
    info = VideoInfo.from_timestamps([0, 0.1, 0.2], 1)
    assert list(map(info.get_frame_index, range(info.tick_count))) == [0, 1, *[2] * 10]
