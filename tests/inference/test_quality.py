import numpy as np

from forgery.inference.quality import compute_quality_flags
from tests.synthetic_media import create_texture


def test_dark_face_is_flagged():
    dark_image = create_texture(0) // 16
    assert "too_dark" in compute_quality_flags(dark_image, np.array([0, 0, 64, 64.0]), dark_image)
