"""Wide 1×1 convolutions computed as matrix products, which are faster on a CPU."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

MIN_INPUT_CHANNELS = 256
HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"


class PointwiseConv2d(nn.Conv2d):
    def forward(self, features: Tensor) -> Tensor:
        # Float32 products go to MKL, which does not use AVX-512 on AMD CPUs. The convolution library does.
        is_float32_training = torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")
        if not features.is_cpu or torch.compiler.is_compiling() or (is_float32_training and HAS_AVX512):
            return super().forward(features)
        return F.linear(features.permute(0, 2, 3, 1), self.weight.flatten(1), self.bias).permute(0, 3, 1, 2)


def replace_pointwise_convolutions(network: nn.Module) -> None:
    """Replace the wide 1×1 convolutions of `network` in place. Parameters and `state_dict` keys are unchanged."""
    for name, layer in list(network.named_modules()):
        if type(layer) is nn.Conv2d and layer.in_channels >= MIN_INPUT_CHANNELS and _is_pointwise(layer):
            replacement = PointwiseConv2d(layer.in_channels, layer.out_channels, 1, device="meta")
            replacement.weight, replacement.bias = layer.weight, layer.bias
            network.set_submodule(name, replacement)


def _is_pointwise(layer: nn.Conv2d) -> bool:
    return (layer.kernel_size, layer.stride, layer.padding, layer.groups) == ((1, 1), (1, 1), (0, 0), 1)
