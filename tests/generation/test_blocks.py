import pytest
import torch

from forgery.generation.blocks import AdaIn, Csn, Psn


def find_changed_pixels(layer, channels):
    """Return the mask of output pixels that change when the guide's `channels` change in the top left corner."""
    torch.manual_seed(0)
    features, guide = torch.randn(1, 4, 16, 16), torch.rand(1, 6, 16, 16)
    perturbed_guide = guide.clone()
    perturbed_guide[:, channels, :2, :2] += 1
    return (layer(features, guide) != layer(features, perturbed_guide)).any(dim=1)[0]


def test_psn_modulation_is_local():
    is_changed = find_changed_pixels(Psn(4, 6), slice(6))
    assert is_changed[0, 0] and not is_changed[5:, 5:].any()


def test_adain_modulation_is_global():
    assert find_changed_pixels(AdaIn(4, 6), slice(6)).all()


@pytest.mark.parametrize(("gamma", "expected"), [("pncc", True), ("colour", False), ("none", False)])
def test_csn_depends_on_pncc_only_with_gamma_pncc(gamma, expected):
    assert find_changed_pixels(Csn(4, gamma), slice(3)).any() == expected


@pytest.mark.parametrize(("gamma", "is_scaled"), [("pncc", True), ("colour", True), ("none", False)])
def test_csn_scales_features_unless_gamma_is_none(gamma, is_scaled):
    layer, guide, features = Csn(4, gamma), torch.rand(1, 6, 16, 16), torch.randn(1, 4, 16, 16)
    odd_part = (layer(features, guide) - layer(-features, guide)) / 2
    assert torch.allclose(odd_part, torch.nn.functional.instance_norm(features), atol=1e-5) != is_scaled


@pytest.mark.parametrize("layer_class", [Psn, AdaIn])
def test_zero_modulation_equals_layer_norm(layer_class):
    features, guide = torch.randn(2, 4, 16, 16) + torch.arange(4.0)[:, None, None], torch.rand(2, 3, 16, 16)
    layer = layer_class(4, 3)
    for parameter in layer.parameters():
        torch.nn.init.zeros_(parameter)
    torch.testing.assert_close(layer(features, guide), torch.nn.functional.layer_norm(features, (4, 16, 16)))
