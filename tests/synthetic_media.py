"""Synthetic images and videos for tests. This module does not import torch."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image

from forgery.media.video import write_video

PATCH_COLOURS = np.array([[[200, 140, 110], [60, 150, 170], [90, 60, 50], [128, 128, 128]]], np.uint8)


def create_texture(seed, size=(64, 64)):
    """Return a smooth random image of `size` that is unique to `seed`."""
    coarse = np.random.default_rng(seed).integers(0, 256, (16, 16, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC))


def save_image(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def create_scene(*squares, seed=0, size=(160, 96)):
    """Return a dark frame with bright `squares` (x, y, length), which the fixture `square_faces` detects as faces."""
    frame = create_texture(seed, size) // 3
    for x, y, length in squares:
        frame[y : y + length, x : x + length] = 170 + create_texture(seed + 1000 * length, (length, length)) // 4
    return frame


def save_video(path, frames, rate=10):
    with write_video(path, Fraction(rate)) as write_frame:
        for index, frame in enumerate(frames):
            write_frame(frame, index / rate)
    return path


def create_numbered_frames(count, size=(48, 64)):
    """Return `count` uniform frames whose grey level is 5 times their index."""
    return [np.full((*size, 3), 5 * index, np.uint8) for index in range(count)]


def encode_video(path, codec, frames, rotation=0, options=None, chroma="yuv420p"):
    with av.open(str(path), "w") as output:
        stream = output.add_stream(codec, 25, options)
        context = stream.codec_context
        (context.height, context.width), context.pix_fmt = frames[0].shape[:2], chroma
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in [*(av.VideoFrame.from_ndarray(image, format="rgb24") for image in frames), None]:
            output.mux(stream.encode(frame))
    return path


def encode_timed_video(path, frames, timestamps_ms, codec="libx264", options=None):
    """Encode `frames` at `timestamps_ms`. Like a browser's recording, the file declares no usable frame rate."""
    with av.open(str(path), "w") as output:
        stream = output.add_stream(codec, 1000, options or {"crf": "10", "preset": "ultrafast"})
        context = stream.codec_context
        (context.height, context.width), context.time_base = frames[0].shape[:2], Fraction(1, 1000)
        for image, timestamp in zip(frames, timestamps_ms, strict=True):
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts, frame.time_base = int(timestamp), context.time_base
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return path


def corrupt_packet(path, position):
    """Overwrite the NAL unit length of the H.264 packet at `position` in the MP4 file `path`."""
    with av.open(str(path)) as container:
        offset = [packet.pos for packet in container.demux(video=0)][position]
    content = bytearray(path.read_bytes())
    content[offset : offset + 4] = b"\x7f\xff\xff\xff"
    path.write_bytes(content)
    return path


def replace_codec_tag(path, tag):
    """Replace the last occurrence of the codec `tag` in the MOV file `path` with a tag that FFmpeg does not know."""
    head, _, tail = path.read_bytes().rpartition(tag)
    path.write_bytes(head + b"zzzz" + tail)
    return path


def create_colour_chart(width, height):
    return np.array(Image.fromarray(PATCH_COLOURS).resize((width, height), Image.Resampling.NEAREST))


def compute_chart_error(image):
    return np.abs(
        image[len(image) // 2, image.shape[1] // 8 :: image.shape[1] // 4].astype(int) - PATCH_COLOURS[0]
    ).max()
