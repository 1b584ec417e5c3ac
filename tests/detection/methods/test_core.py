import pytest
import torch

from forgery.detection.methods.core import sample_views


def test_one_third_of_views_is_erased_within_published_area_range():
    torch.manual_seed(0)
    erased_fractions = (sample_views(torch.ones(600, 1, 64, 64)) == 0).float().mean(dim=(1, 2, 3))
    assert (erased_fractions > 0).float().mean() == pytest.approx(1 / 3, abs=0.06)
    assert 0.015 < erased_fractions[erased_fractions > 0].min() < erased_fractions.max() < 0.22


def test_one_third_of_views_is_unchanged_or_flipped():
    torch.manual_seed(0)
    image = torch.rand(1, 1, 16, 16)
    views = sample_views(image.expand(600, -1, -1, -1))
    fractions = [(views == expected).flatten(1).all(dim=1).float().mean() for expected in (image, image.flip(3))]
    assert fractions == pytest.approx([1 / 6, 1 / 6], abs=0.05)
