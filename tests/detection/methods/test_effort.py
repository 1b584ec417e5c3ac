import numpy as np
import pytest
import torch
from torch import nn

from forgery.detection.methods.effort import SvdResidual


@pytest.fixture
def layer():
    torch.manual_seed(0)
    return nn.Linear(8, 24)


def test_residual_initially_matches_its_layer(layer):
    features = torch.randn(3, 5, 8)
    torch.testing.assert_close(SvdResidual(layer, rank=2)(features), layer(features))


@pytest.mark.parametrize("block", range(3))
def test_perturbed_residual_matches_full_svd(layer, block):
    features = torch.randn(3, 5, 8)
    residual = SvdResidual(layer, rank=2).requires_grad_(False)
    for parameter in (residual.u, residual.s, residual.v):
        parameter += 0.1 * torch.randn_like(parameter)
    weight = layer.weight.detach().numpy().reshape(3, 8, 8)[block]
    u, s, vh = np.linalg.svd(weight)
    u, s, v = np.c_[u[:, :6], residual.u[block]], np.r_[s[:6], residual.s[block, 0]], np.c_[vh[:6].T, residual.v[block]]
    tuned_weight = u * s @ v.T
    columns = slice(8 * block, 8 * block + 8)
    expected_output = features.numpy() @ tuned_weight.T + residual.bias[columns].numpy()
    expected_orthogonality = np.mean([np.linalg.norm(factor @ factor.T - np.eye(8)) for factor in (u, v)])
    expected_norm_change = abs((tuned_weight**2).sum() - (weight**2).sum())
    assert np.allclose(residual(features)[..., columns], expected_output, atol=1e-5)
    assert residual.compute_orthogonality_loss()[block] == pytest.approx(expected_orthogonality, abs=1e-5)
    assert residual.compute_norm_loss()[block] == pytest.approx(expected_norm_change, abs=1e-5)
