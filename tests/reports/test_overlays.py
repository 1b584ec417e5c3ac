import numpy as np

from forgery.reports.overlays import overlay_heatmap
from tests.synthetic_media import create_texture

IMAGE = create_texture(0, (32, 32))


def compute_mean_change(value, **options):
    return np.abs(overlay_heatmap(IMAGE, np.full((4, 4), value), **options).astype(int) - IMAGE).mean()


def test_faded_overlay_barely_changes_the_image_at_low_values():
    assert compute_mean_change(0, fade_low_values=True) == 0
    assert compute_mean_change(0.1, fade_low_values=True) < compute_mean_change(0.1) / 10


def test_fading_keeps_high_values():
    assert compute_mean_change(0.6, fade_low_values=True) == compute_mean_change(0.6) > 10
