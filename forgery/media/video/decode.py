"""Decoding of a video to upright RGB frames."""

from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import Type as SideDataType
from av.video.reformatter import Colorspace, VideoReformatter

from forgery.errors import UnreadableError
from forgery.media.images import validate_frame_size
from forgery.media.video.container import BT709, HDR_TRANSFERS, UNTAGGED, get_video_streams, open_video
from forgery.media.video.sparse_decoding import IndexedFrame, PacketIndex

DamageCallback = Callable[[int], None]  # called with the position of each packet that cannot be decoded


@dataclass(frozen=True)
class Frame:
    index: int
    seconds: float
    image: np.ndarray


def read_frames(
    path: str | Path, indices: Collection[int] | None = None, on_damage: DamageCallback | None = None
) -> Iterator[Frame]:
    """Yield the frames at `indices`, or all frames if None. Other frames are never converted to RGB.

    A damaged frame is skipped, and later frames keep their indices. Without `on_damage`, UnreadableError is raised if
    damage leaves no frame to yield.
    """
    # PyAV's shared reformatter owns threads, which would deadlock a forked worker.
    converter, is_empty = VideoReformatter(), True
    damaged_packets: list[int] = []
    with open_video(path) as container:
        stream = get_video_streams(container)[0]
        start_seconds, frame_rate = (container.start_time or 0) / av.time_base, float(stream.average_rate or 25)
        pixel_aspect = stream.sample_aspect_ratio or 1
        for index, frame in _decode_frames(path, container, indices, on_damage or damaged_packets.append):
            validate_frame_size(path, round(frame.width * max(pixel_aspect, 1)), frame.height)
            seconds = index / frame_rate if frame.time is None else max(frame.time - start_seconds, 0)
            is_empty = False
            yield Frame(index, seconds, _convert_to_display_rgb(frame, converter, pixel_aspect))
    if is_empty and damaged_packets:
        raise UnreadableError(f"{path}: not a readable video (none of the requested frames could be decoded)")


def read_largest_frame(path: str | Path) -> np.ndarray:
    """Return the first of the largest frames. The frame size of a recorded call follows the bandwidth."""
    return max((frame.image for frame in read_frames(path)), key=np.size)


def _decode_frames(
    path: str | Path, container: InputContainer, indices: Collection[int] | None, on_damage: DamageCallback
) -> Iterator[IndexedFrame]:
    if indices is None:
        yield from _decode_sequentially(container, on_damage)
        return
    with open_video(path) as index_container:
        packet_index = PacketIndex.from_stream(get_video_streams(index_container)[0])
    pending_indices = set(indices)
    if packet_index:
        with suppress(av.FFmpegError):  # sequential decoding finds the damaged packet
            for index, frame in packet_index.decode_frames(get_video_streams(container)[0], sorted(pending_indices)):
                pending_indices.remove(index)
                yield index, frame
    if pending_indices:  # no packet index, a damaged packet, or a key frame that was not independently decodable
        last_index = max(pending_indices)
        with open_video(path) as sequential_container:
            for index, frame in _decode_sequentially(sequential_container, on_damage):
                if index in pending_indices:
                    yield index, frame
                if index >= last_index:
                    return


def _decode_sequentially(container: InputContainer, on_damage: DamageCallback) -> Iterator[IndexedFrame]:
    """Yield each decodable frame. The frames that reference a damaged key frame count as damaged too."""
    lost_timestamps: list[int] = []
    decoded_count, is_key_frame_lost = 0, False
    stream = get_video_streams(container)[0]
    # The parser clears the flag of a damaged key frame, but the container's index keeps it.
    key_frame_offsets = {entry.pos for entry in stream.index_entries if entry.is_keyframe}
    for position, packet in enumerate(container.demux(stream)):
        frames, is_key_frame = None, packet.is_keyframe or packet.pos in key_frame_offsets
        if is_key_frame or not packet.size or not is_key_frame_lost:
            with suppress(av.FFmpegError):
                frames = stream.decode(packet)
        if is_key_frame:
            is_key_frame_lost = frames is None
        if frames is None and packet.size and not packet.is_discard:
            insort(lost_timestamps, packet.pts or packet.dts or 0)
            on_damage(position)
        for frame in frames or ():
            lost_count = len(lost_timestamps) if frame.pts is None else bisect_left(lost_timestamps, frame.pts)
            yield decoded_count + lost_count, frame
            decoded_count += 1


def _convert_to_display_rgb(
    frame: av.VideoFrame, converter: VideoReformatter, pixel_aspect: av.AVRational | int
) -> np.ndarray:
    """Convert `frame` to upright SDR RGB with square pixels."""
    colour_options: dict[str, Any] = {}
    if frame.color_trc in HDR_TRANSFERS:
        colour_options = {"dst_color_trc": BT709, "dst_color_primaries": BT709}
    elif frame.colorspace == UNTAGGED and (frame.width >= 1280 or frame.height > 576):  # players assume BT.709 for HD
        colour_options = {"src_colorspace": Colorspace.ITU709}
    image = converter.reformat(frame, round(frame.width * pixel_aspect), format="rgb24", **colour_options).to_ndarray()
    if (display_matrix := frame.side_data.get(SideDataType.DISPLAYMATRIX)) is not None:
        # A stored pixel (x, y) is displayed at (a x + c y, b x + d y): a rotation, possibly with a flip.
        a, b, _, c, d = np.frombuffer(bytes(display_matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            image, a, d = image.transpose(1, 0, 2), c, b
        image = image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(image)
