"""Decoding of selected frames of a long video, skipping the packets that they do not reference."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import av
import numpy as np

IndexedFrame = tuple[int, av.VideoFrame]
# In these containers and codecs, each packet is one frame and has a presentation timestamp.
SUPPORTED_FORMATS, SUPPORTED_CODECS = {"mp4", "matroska"}, {"h264", "hevc", "vp9"}


@dataclass(frozen=True)
class PacketIndex:
    """The index of a stream's packets, in decoding order."""

    timestamps: np.ndarray
    key_frame_positions: np.ndarray  # packet positions of the key frames
    frame_positions: np.ndarray  # packet position of each frame, in presentation order

    @classmethod
    def from_stream(cls, stream: av.VideoStream) -> Self | None:
        """Demux and index `stream`. Return None unless its timestamps identify each frame uniquely."""
        if (
            not SUPPORTED_FORMATS & set(stream.container.format.name.split(","))
            or stream.codec_context.name not in SUPPORTED_CODECS
        ):
            return None
        rows = [(packet.pts or 0, packet.is_keyframe, packet.is_discard) for packet in _demux_packets(stream)]
        timestamps, is_key, is_discarded = np.array(rows, np.int64).reshape(-1, 3).T
        presentation_order = timestamps.argsort()
        frame_positions = presentation_order[is_discarded[presentation_order] == 0]
        if (
            not len(frame_positions)
            or len(set(timestamps)) < len(timestamps)
            or not is_key[0]
            or timestamps[frame_positions[0]] < timestamps[0]
        ):
            return None
        return cls(timestamps, np.flatnonzero(is_key), frame_positions)

    def decode_frames(self, stream: av.VideoStream, indices: list[int]) -> Iterator[IndexedFrame]:
        """Yield the frames at the ascending `indices`. Stop at the first frame that is missing or corrupt."""
        positions = {index: self.frame_positions[index] for index in indices if index < len(self.frame_positions)}
        frames = self._decode_positions(stream, set(positions.values()))
        for (index, position), frame in zip(positions.items(), frames, strict=False):
            if frame.pts != self.timestamps[position] or frame.is_corrupt:
                return
            yield index, frame

    def _decode_positions(self, stream: av.VideoStream, positions: set[int]) -> Iterator[av.VideoFrame]:
        is_required, timestamps = (
            np.zeros(len(self.timestamps) + 1, bool),
            {self.timestamps[position] for position in positions},
        )
        for position in positions:
            # In an open GOP, a frame presented before its key frame also references the previous GOP.
            is_preceding_key_frame = (self.key_frame_positions <= position) & (
                self.timestamps[self.key_frame_positions] <= self.timestamps[position]
            )
            is_required[self.key_frame_positions[is_preceding_key_frame][-1] : position + 1] = True
        is_required[0] = True  # its SEI names the x264 build, which the decoder needs for its bug workarounds
        codec = stream.codec_context
        for position, packet in enumerate(_demux_packets(stream)):
            if not is_required[position]:
                continue
            if codec.name == "h264":  # only H.264 flags each non-reference frame
                codec.skip_frame = "DEFAULT" if position in positions else "NONREF"
            frames = stream.decode(packet)
            if not is_required[position + 1]:
                frames += _drain_decoder(stream)
            yield from (frame for frame in frames if frame.pts in timestamps)


def _demux_packets(stream: av.VideoStream) -> Iterator[av.Packet]:
    return (packet for packet in stream.container.demux(stream) if packet.size)  # type: ignore[attr-defined]


def _drain_decoder(stream: av.VideoStream) -> list[av.VideoFrame]:
    """Return the frames buffered in the decoder of `stream`, and reset the decoder."""
    frames = stream.decode(None)
    for frame in frames:
        frame.time_base = stream.time_base
    stream.codec_context.flush_buffers()
    return frames
