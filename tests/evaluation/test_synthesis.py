import numpy as np
import pytest
import scipy.linalg
import torch

from forgery.errors import UserError
from forgery.evaluation import synthesis
from tests.synthetic_media import create_texture


def test_skin_colour_error_is_delta_e():
    white, black = np.ones((2, 2, 3), np.float32), np.zeros((2, 2, 3), np.float32)
    assert synthesis.compute_skin_colour_error(white, black, np.ones((2, 2), bool)) == pytest.approx(100, abs=0.1)


@pytest.fixture
def image_sets(monkeypatch):
    """Return real and fake images, with the FID network mocked by each channel's mean."""
    network = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    network.pretrained_cfg = {"mean": [0, 0, 0], "std": [0.01] * 3, "input_size": (3, 64, 64)}
    monkeypatch.setattr(synthesis, "create_timm_model", lambda *args, **kwargs: network)
    return [create_texture(seed) for seed in range(20)], [create_texture(seed) // 2 for seed in range(20, 40)]


def test_fid_matches_frechet_distance(image_sets):
    real_features, fake_features = (np.mean(images, axis=(1, 2)) / 2.55 for images in image_sets)
    real_covariance, fake_covariance = np.cov(real_features.T), np.cov(fake_features.T)
    covariance_term = real_covariance + fake_covariance - 2 * scipy.linalg.sqrtm(real_covariance @ fake_covariance).real
    expected = ((real_features.mean(0) - fake_features.mean(0)) ** 2).sum() + covariance_term.trace()
    assert synthesis.compute_fid(*image_sets, "any") == pytest.approx(expected, rel=1e-3)


def test_fid_requires_more_images_than_features(image_sets):
    real_images, fake_images = image_sets
    with pytest.raises(UserError, match="3 features, and there are 3"):
        synthesis.compute_fid(real_images[:3], fake_images, "any")
