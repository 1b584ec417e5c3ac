import copy

import pytest
import torch
from torch import nn

from forgery.config.compose import to_settings
from forgery.detection.backbones import BackboneConfig, build_backbone
from forgery.detection.heads import RegressionHead
from forgery.detection.network import AttentionGate, FeatureLayout, Network
from forgery.engine.detector import build_initial_network
from tests.helpers import compose_config

BACKBONES = ["xception", "vgg16", "custom", "resnet18", "efficientnet_b0", "dinov2_small"]


def build_network(*overrides):
    return build_initial_network(to_settings(compose_config(*overrides, "backbone.weights=random")))[0]


def create_images(count, size):
    return torch.randint(0, 256, (count, size, size, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


class ConstantHead(nn.Module):
    def __init__(self, value):
        super().__init__()
        self.value = value

    def forward(self, features, labels):
        return torch.full_like(features[:, :1], self.value)


def assert_gate_multiplies_features(backbone_config, size, module_names, monkeypatch):
    """Check a gate at each of `module_names`. All share one backbone, because construction is slow."""
    torch.manual_seed(0)
    backbone, batch = build_backbone(BackboneConfig(**backbone_config), size), create_images(2, size)
    for parameter in backbone.get_classifier().parameters():
        nn.init.normal_(parameter)
    for module in backbone.modules():  # without fitted statistics, a deep random network's output vanishes
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1
    monkeypatch.setattr("forgery.detection.network.build_backbone", lambda *_: backbone)
    ungated_network = Network(backbone_config, size)
    with torch.no_grad():
        ungated_network(create_images(4, size))
        expected = ungated_network.eval()(batch).logits
    for module_name in module_names:
        network = Network(backbone_config, size, RegressionHead, {"name": "middle", "module": module_name}).eval()
        with torch.no_grad():
            assert network(batch).map.shape == (2, 1, *network.grid)
            network.gate.head = ConstantHead(1)
            assert torch.allclose(network(batch).logits, expected, rtol=1e-4, atol=1e-5)
            network.gate.head = ConstantHead(0)
            assert not torch.allclose(network(batch).logits, expected, rtol=1e-4, atol=1e-5)
        backbone.set_submodule(network.gated_module_name, network.gate.block)


@pytest.mark.parametrize("name", BACKBONES)
def test_unit_map_matches_ungated_backbone_at_every_placement(name, monkeypatch):
    backbone = to_settings(compose_config(f"backbone={name}")).backbone
    backbone_config = backbone.model_dump(include={"model", "depth", "readout"})
    assert_gate_multiplies_features(backbone_config, 56, set(backbone.points.values()), monkeypatch)


@pytest.mark.parametrize(
    "name", ["convnext_atto", "mobilenetv3_small_050", "vit_tiny_patch16_224", "swin_tiny_patch4_window7_224"]
)
def test_unit_map_matches_ungated_timm_model(name, monkeypatch):
    assert_gate_multiplies_features({"model": name}, 64, [None], monkeypatch)


@pytest.mark.parametrize(
    ("name", "module_name", "grid"), [("xception", "block7", 19), ("vgg16", "features.16", 28), ("custom", "merge", 16)]
)
def test_map_sizes_match_paper(name, module_name, grid):
    network = build_network(f"backbone={name}", "budget=paper")
    assert (network.gated_module_name, network.grid) == (module_name, (grid, grid))


@pytest.mark.parametrize("attention", ["none", "regression", "pca", "mam"])
def test_output_is_independent_of_batch(attention):
    network, batch = build_network("backbone=custom", "crop.size=32", f"attention={attention}"), create_images(6, 32)
    if attention == "mam":
        network.gate.head.fit(torch.rand(20, 1, 4, 4))
    network(batch, torch.tensor([0, 0, 1, 1, 1, 1]))
    batch_output, single_output = network.eval()(batch), network(batch[:1])
    assert torch.allclose(batch_output.logits[:1], single_output.logits, atol=1e-5)
    assert attention == "none" or torch.allclose(batch_output.map[:1], single_output.map, atol=1e-5)


@pytest.mark.parametrize("attention", ["regression", "pca", "mam"])
def test_training_pass_compiles_without_graph_breaks(attention):
    """A graph break implies a host synchronisation, which CUDA graphs do not allow."""
    network = build_network("backbone=custom", "crop.size=32", f"attention={attention}")
    arguments = create_images(4, 32), torch.tensor([0, 0, 1, 1])
    expected = copy.deepcopy(network)(*arguments)
    torch.testing.assert_close(torch.compile(network.__call__, backend="eager", fullgraph=True)(*arguments), expected)


@pytest.mark.parametrize(
    ("backbone_config", "module_name"),
    [
        ({"model": "resnet18"}, "layer2"),
        ({"model": "vit_tiny_patch16_224", "depth": 4, "readout": 2}, "blocks.1"),
        ({"model": "test_vit", "tune": "adapters"}, "blocks.1"),
    ],
)
def test_frozen_layers_get_no_gradient_and_keep_their_state(backbone_config, module_name):
    network, outputs = Network(backbone_config | {"freeze": module_name}, 32).train(), []
    frozen = network.backbone.get_submodule(module_name)
    initial_state = {name: value.clone() for name, value in frozen.state_dict().items()}
    frozen.register_forward_hook(lambda *call: outputs.append(call[2]))
    network(create_images(2, 32)).logits.sum().backward()
    assert outputs[0].grad_fn is None
    assert all(torch.equal(value, initial_state[name]) for name, value in frozen.state_dict().items())
    assert all(parameter.grad is not None for parameter in network.parameters() if parameter.requires_grad)


def test_map_is_invariant_to_token_scale():
    tokens = torch.randn(2, 17, 8, generator=torch.Generator().manual_seed(0))
    gate = AttentionGate(
        torch.nn.Identity(), RegressionHead(8, (4, 4)), FeatureLayout(1, False, normalise_tokens=True), (4, 4)
    )
    torch.testing.assert_close(
        gate.apply_attention(tokens / 20, None)[1], gate.apply_attention(tokens, None)[1], atol=2e-3, rtol=0
    )
    assert gate.apply_attention(tokens, None)[1].std() > 0.02
