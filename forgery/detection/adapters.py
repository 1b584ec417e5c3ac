"""Low-rank adapters (Hu et al., ICLR 2022): a frozen linear layer plus a trainable low-rank update."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

ATTENTION_SUFFIXES = ("attn.qkv", "attn.proj")
MLP_SUFFIXES = ("mlp.fc1", "mlp.fc2")


class LowRankLinear(nn.Module):
    """A linear layer with an adapter. `weight` and `bias` keep their names, so pretrained weights still load."""

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias
        self.down = nn.Parameter(torch.randn(rank, layer.in_features) / layer.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(layer.out_features, rank))

    def forward(self, features: Tensor) -> Tensor:
        update = F.linear(F.linear(features, self.down), self.up)
        return F.linear(features, self.weight, self.bias).add_(update)


def add_adapters(backbone: nn.Module, rank: int, suffixes: tuple[str, ...]) -> int:
    """Add adapters in place to the trainable linear layers whose names end in `suffixes`, and return their count."""
    layers = {
        name: layer
        for name, layer in backbone.named_modules()
        if name.endswith(suffixes) and isinstance(layer, nn.Linear) and layer.weight.requires_grad
    }
    for name, layer in layers.items():
        backbone.set_submodule(name, LowRankLinear(layer, rank))
    return len(layers)


@torch.no_grad()
def merge_adapters(network: nn.Module) -> None:
    """Replace each `LowRankLinear` in `network` by an equivalent `nn.Linear`, in place, for inference."""
    for name, layer in list(network.named_modules()):
        if isinstance(layer, LowRankLinear):
            merged_layer = nn.Linear(layer.down.shape[1], len(layer.up), device="meta")
            merged_layer.weight, merged_layer.bias = (
                nn.Parameter(torch.addmm(layer.weight, layer.up, layer.down)),
                layer.bias,
            )
            network.set_submodule(name, merged_layer)
