import numpy as np
import pytest

from forgery.media.codecs import apply_h264_compression, apply_jpeg_compression, apply_webp_compression
from tests.synthetic_media import create_texture


@pytest.mark.parametrize(
    ("codec", "high_quality", "low_quality"),
    [(apply_jpeg_compression, 95, 10), (apply_webp_compression, 95, 5), (apply_h264_compression, 15, 45)],
)
def test_codec_preserves_colours_and_error_grows_at_low_quality(codec, high_quality, low_quality):
    image = np.ascontiguousarray(create_texture(0, (300, 300))[:70, :90])
    high_quality_error, low_quality_error = (
        np.abs(codec(image, setting).astype(int) - image).mean() for setting in (high_quality, low_quality)
    )
    assert 0 < high_quality_error < 3 < low_quality_error < 20


def test_h264_error_grows_with_quantiser():
    image = create_texture(2, (63, 63))
    errors = [np.abs(apply_h264_compression(image, level).astype(int) - image).mean() for level in (10, 30, 45)]
    assert errors[0] < errors[1] < errors[2]
