"""Encode-decode round trips of an RGB image through lossy codecs."""

import io
from collections.abc import Sequence
from fractions import Fraction

import av
import cv2
import numpy as np
from PIL import Image

from forgery.media.images import to_jpeg


def apply_jpeg_compression(image: np.ndarray, quality: int) -> np.ndarray:
    return np.array(Image.open(io.BytesIO(to_jpeg(image, quality))))


def apply_webp_compression(image: np.ndarray, quality: int) -> np.ndarray:
    encoded = cv2.imencode(".webp", image[..., ::-1], [cv2.IMWRITE_WEBP_QUALITY, quality])[1]
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB)


def apply_h264_compression(image: np.ndarray, quantiser: int, previous_frames: Sequence[np.ndarray] = ()) -> np.ndarray:
    """Encode and decode `image` as a key frame, or as an inter frame predicted from `previous_frames`."""
    height, width = image.shape[:2]
    frames = [
        np.pad(frame, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge") for frame in (*previous_frames, image)
    ]
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    assert isinstance(encoder, av.VideoCodecContext)
    encoder.height, encoder.width = frames[0].shape[:2]
    encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, 25)
    encoder.options = {"x264-params": f"qp={quantiser}:ipratio=1", "preset": "veryfast", "tune": "zerolatency"}
    encoder.thread_count = decoder.thread_count = 1
    yuv_frames = (av.VideoFrame.from_ndarray(frame, "rgb24").reformat(format="yuv420p", threads=1) for frame in frames)
    packets = [packet for frame in (*yuv_frames, None) for packet in encoder.encode(frame)]
    *_, decoded = (frame for packet in (*packets, None) for frame in decoder.decode(packet))
    return np.ascontiguousarray(decoded.reformat(format="rgb24", threads=1).to_ndarray()[:height, :width])
