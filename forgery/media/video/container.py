"""Opening of a video file, with limits on its protocols and its frame size."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from forgery.errors import UnreadableError
from forgery.media.images import MAX_FRAME_PIXELS, validate_frame_size
from forgery.storage.files import require_file

# Bounds the decoder's memory for a frame that is larger than the header declares. The factor allows for padding.
DECODER_OPTIONS = {"max_pixels": str(2 * MAX_FRAME_PIXELS)}
BT709, UNTAGGED, HDR_TRANSFERS = 1, 2, (16, 18)  # FFmpeg's enum values; 16 is PQ and 18 is HLG


@contextmanager
def open_video(path: str | Path, **options: str) -> Iterator[InputContainer]:
    require_file(path)
    try:
        # An absolute path cannot be parsed as a URL, and the whitelist blocks URLs in playlists.
        options["protocol_whitelist"] = "file"
        with av.open(str(Path(path).absolute()), options=options | DECODER_OPTIONS) as container:
            if not get_video_streams(container):
                raise UnreadableError(f"{path}: has no video stream, expected at least 1")
            stream = get_video_streams(container)[0]
            if stream.codec_context is None:
                raise UnreadableError(f"{path}: not a readable video (its codec is not supported)")
            width = round(stream.codec_context.width * max(stream.sample_aspect_ratio or 1, 1))
            validate_frame_size(path, width, stream.codec_context.height)
            stream.codec_context.options = dict(DECODER_OPTIONS)
            yield container
    except av.FFmpegError as error:
        if error.errno == errno.ENOSPC:  # raised by a writer inside the `with` block
            raise
        raise UnreadableError(f"{path}: not a readable video ({error.strerror})") from error


def get_video_streams(container: InputContainer) -> list[av.VideoStream]:
    """Return the video streams of `container`, excluding cover art, which is a one-frame video stream."""
    return [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
