"""Encoding of RGB frames to a video, with the audio of its source."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.video.reformatter import Colorspace, Interpolation, VideoReformatter

from forgery.errors import UserError
from forgery.media.files import to_utf8_text
from forgery.media.images import SYNTHETIC_SOURCE_TYPE, SYNTHETIC_XMP
from forgery.media.video.container import BT709, open_video
from forgery.storage.files import write_atomically

logger = logging.getLogger(__name__)
WRITABLE_SUFFIXES = (".mp4", ".mov", ".mkv")
ACCURATE_SCALING_OPTIONS: dict[str, Any] = {
    "interpolation": Interpolation.BICUBIC | Interpolation.ACCURATE_RND,
    "dst_color_range": 1,
}
XMP_BOX_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")  # the box's UUID in Adobe's XMP specification


class _AudioCopier:
    """An audio transcoder from `source` to `output`. It interleaves audio with video to minimise muxer buffering."""

    def __init__(self, source: InputContainer, audio_stream: av.AudioStream, output: OutputContainer) -> None:
        self.output, self.start_seconds = output, Fraction(source.start_time or 0, av.time_base)
        self.stream = output.add_stream("aac", rate=48000)
        self.frames = _decode_audio(source, audio_stream)

    def copy_until(self, seconds: float) -> None:
        for frame in self.frames:
            if frame.pts is not None and frame.time_base:
                frame.pts -= int(self.start_seconds / frame.time_base)
            self.output.mux(self.stream.encode(frame))
            if (frame.time or 0) >= seconds:
                return

    def flush(self) -> None:
        self.copy_until(float("inf"))
        self.output.mux(self.stream.encode(None))


def _decode_audio(container: InputContainer, stream: av.AudioStream) -> Iterator[av.AudioFrame]:
    for packet in container.demux(stream):
        with suppress(av.FFmpegError):  # a damaged packet leaves a gap
            yield from stream.decode(packet)


@contextmanager
def write_video(
    path: Path,
    frame_rate: Fraction,
    *,
    audio_source: Path | None = None,
    synthetic: bool = False,
    lossless: bool = False,
    shape: tuple[int, ...] | None = None,
) -> Iterator[Callable[[np.ndarray, float], None]]:
    """Yield `write_frame(image, seconds)`. Timestamps are kept, so a variable frame rate stays in sync with audio.

    Frames are resized to `shape`, which defaults to that of the first frame.
    """
    if path.suffix.lower() not in WRITABLE_SUFFIXES:
        raise UserError(f"{path}: expected a video suffix in {', '.join(WRITABLE_SUFFIXES)}, got {path.suffix!r}")
    frame_rate = frame_rate.limit_denominator(1001)  # a variable rate's average can overflow FFmpeg's fractions
    time_base = 1 / (frame_rate * 40)
    with (
        write_atomically(path) as temporary_path,
        _append_xmp_on_exit(temporary_path) if synthetic and path.suffix.lower() != ".mkv" else nullcontext(),
        av.open(str(temporary_path.absolute()), "w") as output,
        _open_audio_copier(audio_source, output) as audio_copier,
    ):
        if synthetic:
            output.metadata["comment"] = f"Synthetic media. IPTC DigitalSourceType: {SYNTHETIC_SOURCE_TYPE}"
        stream = output.add_stream(
            "libx264", frame_rate, {"crf": "0" if lossless else "17", "preset": "ultrafast" if lossless else "veryfast"}
        )
        codec = stream.codec_context
        codec.time_base, codec.color_range = time_base, 1  # limited (MPEG) range
        codec.colorspace = codec.color_primaries = codec.color_trc = BT709
        converter, last_pts = VideoReformatter(), -1

        def write_frame(image: np.ndarray, seconds: float) -> None:
            nonlocal last_pts
            if last_pts < 0:
                codec.height, codec.width = (shape or image.shape)[:2]
                # 4:2:0 is the most widely supported format, but needs an even width and height.
                codec.pix_fmt = "yuv444p" if codec.height % 2 or codec.width % 2 else "yuv420p"
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame = converter.reformat(
                frame,
                codec.width,
                codec.height,
                codec.pix_fmt,
                dst_colorspace=Colorspace.ITU709,
                **ACCURATE_SCALING_OPTIONS,
            )
            frame.pts = last_pts = max(round(seconds / time_base), last_pts + 1)
            frame.time_base = time_base
            output.mux(stream.encode(frame))
            if audio_copier:
                audio_copier.copy_until(seconds)

        yield write_frame
        output.mux(stream.encode(None))


@contextmanager
def _append_xmp_on_exit(path: Path) -> Iterator[None]:
    """Append an XMP box to `path` on exit, because FFmpeg writes no XMP. Matroska has no such box."""
    yield
    packet = SYNTHETIC_XMP.encode()
    with path.open("ab") as file:
        file.write((24 + len(packet)).to_bytes(4) + b"uuid" + XMP_BOX_UUID + packet)


@contextmanager
def _open_audio_copier(path: Path | None, output: OutputContainer) -> Iterator[_AudioCopier | None]:
    if path is None:
        yield None
        return
    with open_video(path) as source:
        audio_stream = next((stream for stream in source.streams.audio if stream.codec_context is not None), None)
        if source.streams.audio and audio_stream is None:
            logger.warning("%s: the audio codec is not supported, so the output has no audio.", to_utf8_text(path))
        audio_copier = None if audio_stream is None else _AudioCopier(source, audio_stream, output)
        yield audio_copier
        if audio_copier:
            audio_copier.flush()
