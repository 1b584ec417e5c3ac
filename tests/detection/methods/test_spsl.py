import numpy as np
import torch

from forgery.detection.methods.spsl import PhaseImage


def test_phase_image_matches_numpy_fft():
    grey = torch.randn(2, 1, 37, 37, generator=torch.Generator().manual_seed(0))
    assert np.allclose(PhaseImage(37)(grey), np.fft.ifft2(np.exp(1j * np.angle(np.fft.fft2(grey)))).real, atol=1e-5)
