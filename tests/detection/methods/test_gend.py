import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist
from torch.nn import functional as F

from forgery.detection.methods.gend import compute_alignment_loss, compute_uniformity_loss


@pytest.fixture
def features():
    return F.normalize(torch.randn(7, 5, generator=torch.Generator().manual_seed(0)), dim=1)


def test_uniformity_loss_matches_scipy(features):
    expected = np.log(np.exp(-2 * pdist(features) ** 2).mean())
    assert compute_uniformity_loss(features) == pytest.approx(expected, abs=1e-5)


def test_alignment_loss_matches_scipy(features):
    expected = np.mean(np.r_[pdist(features[:3]), pdist(features[3:])] ** 2)
    assert compute_alignment_loss(features, torch.tensor([0, 0, 0, 1, 1, 1, 1])) == pytest.approx(expected)
