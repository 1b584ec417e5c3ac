import numpy as np
import torch
from scipy import fft

from forgery.detection.methods.f3net import FrequencyDecomposition


def test_bands_match_masked_scipy_dct():
    decomposition, images = FrequencyDecomposition(16), torch.rand(2, 3, 16, 16, generator=torch.manual_seed(0))
    frequency = np.indices((16, 16)).sum(axis=0)
    masks = np.stack([frequency <= 5, (frequency > 5) & (frequency <= 8), frequency > 8, frequency >= 0])[:, None]
    filters = masks + 2 * decomposition.offsets.detach().sigmoid().numpy() - 1
    spectrum = fft.dctn(images.numpy(), axes=(2, 3), norm="ortho")
    expected = fft.idctn(spectrum[:, None] * filters, axes=(3, 4), norm="ortho").reshape(2, 12, 16, 16)
    np.testing.assert_allclose(decomposition(images).detach(), expected, atol=1e-5)
