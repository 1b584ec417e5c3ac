"""SPSL (Liu et al., CVPR 2021): a fourth input channel, reconstructed from the phase spectrum, exposes upsampling."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from forgery.detection.network import Network
from forgery.detection.output import Output


class Spsl(Network):
    def __init__(self, backbone: dict[str, Any], size: int) -> None:
        super().__init__(backbone, size)
        self.phase = PhaseImage(size)
        first_conv = next(layer for layer in self.backbone.modules() if isinstance(layer, nn.Conv2d))
        four_channel_weight = first_conv.weight.detach().mean(dim=1, keepdim=True).repeat(1, 4, 1, 1)
        first_conv.weight = nn.Parameter(four_channel_weight, first_conv.weight.requires_grad)
        first_conv.in_channels = 4

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Output:
        rgb = self.normalise_images(images)
        return self.classify_inputs(torch.cat([rgb, self.phase(rgb.mean(dim=1, keepdim=True))], dim=1))


class PhaseImage(nn.Module):
    """The inverse Fourier transform of the unit-amplitude spectrum. It uses real matrices, which ONNX supports."""

    cos: Tensor
    sin: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        angles = 2 * math.pi / size * (torch.outer(torch.arange(size), torch.arange(size)) % size)
        self.register_buffer("cos", angles.cos(), persistent=False)
        self.register_buffer("sin", angles.sin(), persistent=False)

    def forward(self, grey: Tensor) -> Tensor:
        with torch.autocast(grey.device.type, enabled=False):
            cos, sin = self.cos, self.sin
            real, imaginary = cos @ grey @ cos - sin @ grey @ sin, -(cos @ grey @ sin + sin @ grey @ cos)
            amplitude = (real.square() + imaginary.square()).sqrt().clamp(min=1e-3)  # smaller values are rounding error
            real, imaginary = real / amplitude, imaginary / amplitude
            return ((cos @ real - sin @ imaginary) @ cos - (sin @ real + cos @ imaginary) @ sin) / len(cos) ** 2
