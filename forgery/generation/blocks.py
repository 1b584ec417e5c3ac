"""The conditional normalisation layers of Fig. 6, and the residual block that contains them."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

HIDDEN_CHANNELS = 16


def build_conv_block(in_channels: int, out_channels: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(in_channels, out_channels, 3, stride, 1), nn.LeakyReLU(0.2, inplace=True))


def init_zeros(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Module:
    """Zero the parameters of the output `layer`, so that the untrained network applies no correction."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def resize_like(images: Tensor, reference: Tensor) -> Tensor:
    ratio = images.shape[-1] // reference.shape[-1]
    if ratio >= 1:
        return F.avg_pool2d(images, ratio) if ratio > 1 else images
    return F.interpolate(images, reference.shape[-2:], mode="bilinear")


def _build_predictor(in_channels: int, out_channels: int) -> nn.Sequential:
    hidden_channels = max(HIDDEN_CHANNELS, out_channels // 4)
    return nn.Sequential(
        build_conv_block(in_channels, hidden_channels), nn.Conv2d(hidden_channels, out_channels, 3, padding=1)
    )


class Psn(nn.Module):
    """A normalisation layer that predicts γ and β maps from the PNCC.

    Channels are normalised jointly, as their means encode the source's appearance.
    """

    def __init__(self, channels: int, guide_channels: int) -> None:
        super().__init__()
        self.modulation = _build_predictor(guide_channels, 2 * channels)

    def forward(self, features: Tensor, guide: Tensor) -> Tensor:
        gamma, beta = self.modulation(resize_like(guide, features)).chunk(2, dim=1)
        return F.group_norm(features, 1) * (1 + gamma) + beta


class AdaIn(nn.Module):
    """The ablation of PSN: one γ and β per channel, from the whole guide. By default it normalises as PSN does."""

    def __init__(self, channels: int, guide_channels: int, per_channel: bool = False) -> None:
        super().__init__()
        self.groups = channels if per_channel else 1
        self.modulation = nn.Sequential(
            nn.AdaptiveAvgPool2d(16),
            build_conv_block(guide_channels, HIDDEN_CHANNELS, 2),
            build_conv_block(HIDDEN_CHANNELS, 2 * HIDDEN_CHANNELS, 2),
            nn.Conv2d(2 * HIDDEN_CHANNELS, 2 * channels, 4),
        )

    def forward(self, features: Tensor, guide: Tensor) -> Tensor:
        gamma, beta = self.modulation(guide).chunk(2, dim=1)
        return F.group_norm(features, self.groups) * (1 + gamma) + beta


class Csn(nn.Module):
    """A normalisation layer that predicts γ from the PNCC and β from the colour map, both in `guide`.

    `gamma` selects γ's input for ablations.
    """

    def __init__(self, channels: int, gamma: str) -> None:
        super().__init__()
        self.gamma = None if gamma == "none" else _build_predictor(3, channels)
        self.beta = _build_predictor(3, channels)
        self.is_gamma_from_pncc = gamma == "pncc"

    def forward(self, features: Tensor, guide: Tensor) -> Tensor:
        pncc, colours = resize_like(guide, features).chunk(2, dim=1)
        features = F.group_norm(features, features.shape[1])
        if self.gamma:
            features = features * (1 + self.gamma(pncc if self.is_gamma_from_pncc else colours))
        return features + self.beta(colours)


class GuidedBlock(nn.Module):
    """The PSN-Blk of Fig. 4, with normalisation layers from `build_norm`."""

    def __init__(
        self, in_channels: int, out_channels: int, build_norm: Callable[[int], nn.Module], dilation: int = 1
    ) -> None:
        super().__init__()
        self.norms = nn.ModuleList([build_norm(in_channels), build_norm(out_channels)])
        self.convs = nn.ModuleList(
            nn.Conv2d(channels, out_channels, 3, padding=dilation, dilation=dilation)
            for channels in (in_channels, out_channels)
        )
        self.skip = nn.Identity() if in_channels == out_channels else nn.Conv2d(in_channels, out_channels, 1)

    def forward(self, features: Tensor, guide: Tensor) -> Tensor:
        residual = features
        for norm, convolution in zip(self.norms, self.convs, strict=True):
            residual = convolution(F.leaky_relu(norm(residual, guide), 0.2))
        return self.skip(features) + residual


def append_sinusoids(images: Tensor, guide: Tensor, octaves: int) -> Tensor:
    """Append the sine and cosine of each channel of `guide`, at 1, 2, 4, ... periods over [0, 1], to `images`.

    The PNCC is smooth, and a shallow network is slow to learn sharp functions of it, such as the position of a brow.
    """
    if not octaves:
        return images
    phases = torch.cat([2 * math.pi * 2**octave * guide for octave in range(octaves)], dim=1)
    return torch.cat([images, phases.sin(), phases.cos()], dim=1).contiguous(memory_format=torch.channels_last)


def concat_and_centre(*images: Tensor) -> Tensor:
    """Concatenate `images` along the channel dimension, and rescale from [0, 1] to [-1, 1]."""
    return (2 * torch.cat(images, dim=1) - 1).contiguous(memory_format=torch.channels_last)
