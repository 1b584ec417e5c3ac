"""F3-Net's frequency-aware decomposition (Qian et al., ECCV 2020): the backbone receives four DCT bands."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from forgery.detection.network import Network
from forgery.detection.output import Output

BAND_COUNT = 4


class F3Net(Network):
    def __init__(self, backbone: dict[str, Any], size: int) -> None:
        super().__init__(backbone, size)
        self.decomposition = FrequencyDecomposition(size)
        first_conv = next(layer for layer in self.backbone.modules() if isinstance(layer, nn.Conv2d))
        weight = first_conv.weight.detach().repeat(1, BAND_COUNT, 1, 1) / BAND_COUNT
        first_conv.weight = nn.Parameter(weight, first_conv.weight.requires_grad)
        first_conv.in_channels = 3 * BAND_COUNT

    def new_parameters(self) -> list[nn.Parameter]:
        return [*super().new_parameters(), *self.decomposition.parameters()]

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Output:
        return self.classify_inputs(self.decomposition(self.normalise_images(images)))


class FrequencyDecomposition(nn.Module):
    """The low, middle, high and full band of an image. Each filter is a fixed mask plus a learned offset in (-1, 1)."""

    dct: Tensor
    band_masks: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        indices = torch.arange(size, dtype=torch.float64)
        dct = math.sqrt(2 / size) * (math.pi / size * torch.outer(indices, indices + 0.5)).cos()
        dct[0] /= math.sqrt(2)
        # The low and the middle band each hold 1/16 of the coefficients.
        band_indices = torch.bucketize(indices[:, None] + indices, torch.tensor([size / math.sqrt(8), size / 2]))
        band_masks = [*(band_indices == index for index in range(3)), band_indices >= 0]
        self.register_buffer("dct", dct.float(), persistent=False)
        self.register_buffer("band_masks", torch.stack(band_masks)[:, None].float(), persistent=False)
        self.offsets = nn.Parameter(0.1 * torch.randn(BAND_COUNT, 1, size, size))

    def forward(self, images: Tensor) -> Tensor:
        """Map (B, 3, H, W) `images` to (B, 12, H, W), band by band."""
        with torch.autocast(images.device.type, enabled=False):
            filters = self.band_masks + (self.offsets / 2).tanh()
            spectrum = self.dct @ images @ self.dct.T
            return (self.dct.T @ (spectrum[:, None] * filters) @ self.dct).flatten(1, 2)
