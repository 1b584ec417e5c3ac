import torch

from forgery.detection.methods.srm import NoiseFilters


def test_noise_filters_suppress_linear_gradient():
    ramp = (torch.arange(9.0)[:, None] + 2 * torch.arange(9.0)).expand(1, 2, 9, 9)
    torch.testing.assert_close(NoiseFilters(2)(ramp)[..., 2:-2, 2:-2], torch.zeros(1, 6, 5, 5))


def test_noise_filters_predict_centre_pixel_from_neighbours():
    assert NoiseFilters(1).kernels[:, 0, 2, 2].tolist() == [-1, -1, -1]
