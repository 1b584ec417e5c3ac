"""Videos as streams of upright RGB frames."""

from forgery.media.timing import VideoInfo
from forgery.media.video.decode import DamageCallback, Frame, read_frames, read_largest_frame
from forgery.media.video.probe import probe_video, sample_evenly, select_frame_indices, select_ticks
from forgery.media.video.write import write_video

__all__ = [
    "DamageCallback",
    "Frame",
    "VideoInfo",
    "probe_video",
    "read_frames",
    "read_largest_frame",
    "sample_evenly",
    "select_frame_indices",
    "select_ticks",
    "write_video",
]
