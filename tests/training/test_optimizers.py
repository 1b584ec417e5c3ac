import numpy as np
import pytest
import torch
from torch import nn

from forgery.training.optimizers import Sam


def test_sam_uses_gradient_at_perturbed_point():
    start, curvature = np.array([1.0, -2.0]), np.array([3.0, 0.5])
    parameter = nn.Parameter(torch.tensor(start))
    optimizer = Sam([parameter], lr=0.1, rho=0.5)
    optimizer.step(lambda: optimizer.zero_grad() or (torch.tensor(curvature) * parameter**2 / 2).sum().backward())
    perturbed_point = start + 0.5 * curvature * start / np.linalg.norm(curvature * start)
    assert parameter.tolist() == pytest.approx(start - 0.1 * curvature * perturbed_point)
