import torch
from torch import nn
from torch.nn import functional as F

from forgery.detection.adapters import LowRankLinear, merge_adapters
from forgery.detection.network import Network


def test_adapter_initially_matches_its_layer():
    layer, features = nn.Linear(8, 6), torch.randn(3, 8)
    torch.testing.assert_close(LowRankLinear(layer, 2)(features), layer(features))


def test_adapter_adds_low_rank_update_to_weight():
    layer, features = nn.Linear(8, 6), torch.randn(3, 8)
    adapter = LowRankLinear(layer, 2)
    nn.init.normal_(adapter.up)
    expected = F.linear(features, layer.weight + adapter.up @ adapter.down, layer.bias)
    torch.testing.assert_close(adapter(features), expected)


def test_merging_adapters_preserves_logits():
    backbone_config = {"model": "test_vit", "tune": "adapters", "adapt_mlp": True}
    network, images = Network(backbone_config, 32).eval(), torch.randint(256, (2, 32, 32, 3))
    adapters = [layer for layer in network.modules() if isinstance(layer, LowRankLinear)]
    assert len(adapters) == 4 * len(network.backbone.blocks)
    for layer in adapters:
        nn.init.normal_(layer.up, std=0.3)
    expected = network(images).logits
    merge_adapters(network)
    assert not any(isinstance(layer, LowRankLinear) for layer in network.modules())
    with torch.no_grad():
        torch.testing.assert_close(network(images).logits, expected, rtol=1e-3, atol=1e-5)
