import copy

import pytest
import torch
from torch import nn

from forgery.detection.pointwise import PointwiseConv2d, replace_pointwise_convolutions


@pytest.fixture
def original():
    torch.manual_seed(0)
    variants = [{}, {"bias": False}, {"stride": 2}, {"groups": 2}, {"padding": 1}]
    return nn.Sequential(*(layer for kwargs in variants for layer in (nn.Conv2d(256, 256, 1, **kwargs), nn.ReLU(True))))


@pytest.fixture
def converted(original):
    network = copy.deepcopy(original)
    replace_pointwise_convolutions(network)
    return network


def test_only_dense_unit_stride_convolutions_are_replaced(converted):
    assert sum(isinstance(layer, PointwiseConv2d) for layer in converted) == 2


def test_state_dict_is_unchanged(original, converted):
    torch.testing.assert_close(converted.state_dict(), original.state_dict(), rtol=0, atol=0)


def test_output_and_gradients_match_convolution(original, converted, monkeypatch):
    monkeypatch.setattr("forgery.detection.pointwise.HAS_AVX512", False)  # otherwise both would use convolutions
    features, results = torch.randn(2, 256, 4, 6), []
    for network in (original, converted):
        output = network(features)
        results.append([output, *torch.autograd.grad(output.sum(), list(network.parameters()))])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)


def test_inference_output_matches_convolution(original, converted):
    features = torch.randn(2, 256, 4, 6)
    with torch.no_grad():
        torch.testing.assert_close(converted(features), original(features), rtol=1e-4, atol=1e-5)
