"""Benchmark the decoding of a long video against OpenCV. Requires the GRID clips."""

import os
import tempfile
from functools import partial
from pathlib import Path

import av
import cv2

from benchmarks.preparation import FRAMES, make_clip
from benchmarks.timing import compare_durations
from forgery.media import video

REPEATS = 300  # of twelve seconds


def repeat_video(clip: Path, path: Path, repeats: int = REPEATS) -> Path:
    with av.open(str(path), "w") as output:
        for repeat_index in range(repeats):
            with av.open(str(clip)) as source:
                source_stream = source.streams.video[0]
                stream = output.streams.video[0] if repeat_index else output.add_stream_from_template(source_stream)
                for packet in (packet for packet in source.demux(source_stream) if packet.size):
                    shift = int(repeat_index * 12 / source_stream.time_base)
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                    output.mux(packet)
    return path


def read_sampled_frames(path: Path) -> None:
    assert len(list(video.read_frames(path, video.select_frame_indices(video.probe_video(path), FRAMES)))) == FRAMES


def read_by_seeking(path: Path) -> None:
    capture = cv2.VideoCapture(str(path))
    for index in video.sample_evenly(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), FRAMES):
        capture.set(cv2.CAP_PROP_POS_FRAMES, index)
        assert capture.read()[0]


def main() -> None:
    if "FORGERY_TEST_DATA" not in os.environ:
        return print("  not measured: needs FORGERY_TEST_DATA")
    with tempfile.TemporaryDirectory() as directory:
        clip = make_clip(Path(os.environ["FORGERY_TEST_DATA"], "data/grid/bbaf2n.mpg"), Path(directory, "a.mp4"), 480)
        hour = repeat_video(clip, Path(directory, "hour.mp4"))
        compare_durations(
            f"{FRAMES} frames of an hour", partial(read_sampled_frames, hour), partial(read_by_seeking, hour), 3
        )
    return None
