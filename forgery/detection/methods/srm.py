"""SRM (Luo et al., CVPR 2021): an RGB stream and a high-frequency noise stream that attend to each other."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from forgery.detection.multi_head import MultiHeadNetwork, build_conv_block, run_stage
from forgery.detection.output import Output


class Srm(MultiHeadNetwork):
    def __init__(
        self, backbone: dict[str, Any], size: int, stage_ends: Sequence[str], margin: float = 0.45, scale: float = 30
    ) -> None:
        """`stage_ends` names the last layer of two stem stages, two stages with cross-attention, and the last stage."""
        super().__init__(backbone, size)
        self.margin, self.scale = margin, scale
        self.stages, shapes = self.split_backbone(stage_ends, 5)
        self.noise_backbone = copy.deepcopy(self.backbone)
        self.image_filters = NoiseFilters(1)
        self.feature_filters = nn.ModuleList(
            nn.Sequential(NoiseFilters(channels), build_conv_block(3 * channels, channels))
            for channels, _, _ in shapes[:2]
        )
        self.spatial_attention = SpatialAttention()
        self.attention_norm = nn.BatchNorm2d(shapes[1][0])
        self.cross_attention = nn.ModuleList(CrossAttention(shape[0], shape[1] * shape[2]) for shape in shapes[2:4])
        width = shapes[4][0]
        self.fusion = build_conv_block(2 * width, width)
        self.channel_attention = nn.Sequential(
            nn.Linear(width, max(width // 16, 1), bias=False),
            nn.ReLU(),
            nn.Linear(max(width // 16, 1), width, bias=False),
        )
        self.class_weights = nn.Parameter(torch.randn(2, width))

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Output:
        rgb = self.normalise_images(images)
        noise = image_noise = self.image_filters(rgb.sum(dim=1, keepdim=True))
        for stage, filters in zip(self.stages[:2], self.feature_filters, strict=True):
            rgb, noise = self._run_streams(stage, rgb, noise)
            noise = (noise + filters(rgb)).relu()
        rgb = self.attention_norm(rgb * (1 + self.spatial_attention(image_noise, rgb.shape[2:]))).relu()
        for stage, attention in zip(self.stages[2:4], self.cross_attention, strict=True):
            rgb, noise = attention(*self._run_streams(stage, rgb, noise))
        fused = self.fusion(torch.cat(self._run_streams(self.stages[4], rgb, noise), dim=1))
        mean, peak = fused.mean(dim=(2, 3)), fused.amax(dim=(2, 3))
        features = mean * (self.channel_attention(mean) + self.channel_attention(peak)).sigmoid()
        return Output(self.compute_margin_logits(features, labels), features=features)

    def compute_margin_logits(self, features: Tensor, labels: Tensor | None) -> Tensor:
        """Return scaled cosines. With `labels`, their cross-entropy is the additive-margin softmax loss."""
        with torch.autocast(features.device.type, enabled=False):
            cosines = F.linear(F.normalize(features.float(), dim=1), F.normalize(self.class_weights, dim=1))
        if labels is not None:
            cosines = cosines - self.margin * torch.stack([1 - labels, labels], dim=1)
        return self.scale * cosines

    def _run_streams(self, stage: Sequence[str], rgb: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        return run_stage(self.backbone, stage, rgb), run_stage(self.noise_backbone, stage, noise)


class NoiseFilters(nn.Module):
    """Three fixed high-pass filters of Fridrich and Kodovský's rich models on each channel, truncated to ±3."""

    kernels: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        second_difference = torch.tensor([0.0, 1, -2, 1, 0])
        impulse = torch.tensor([0.0, 0, 1, 0, 0])
        quadrant = torch.tensor([[-1.0, 2, -2], [2, -6, 8], [-2, 8, -12]])
        mirrored = [0, 1, 2, 1, 0]
        kernels = [
            -torch.outer(second_difference, second_difference) / 4,
            quadrant[mirrored][:, mirrored] / 12,
            torch.outer(impulse, second_difference) / 2,
        ]
        self.register_buffer("kernels", torch.stack(kernels)[:, None].repeat(channels, 1, 1, 1), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        return F.conv2d(features, self.kernels, padding=2, groups=len(self.kernels) // 3).clamp(-3, 3)


class SpatialAttention(nn.Module):
    """The residual-guided attention map, which is predicted from the image's noise."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(build_conv_block(3, 32, 3, stride=2), build_conv_block(32, 64, 3))
        self.projection = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, noise: Tensor, grid: Sequence[int]) -> Tensor:
        features = self.encoder(noise)
        attention = self.projection(torch.stack([features.mean(dim=1), features.amax(dim=1)], dim=1)).sigmoid()
        return F.interpolate(attention, tuple(grid), mode="bilinear")


class CrossAttention(nn.Module):
    """Dual cross-modality attention: one correlation matrix lets each stream read the other's values."""

    def __init__(self, channels: int, position_count: int) -> None:
        super().__init__()
        key_width = max(channels // 8, 1)
        self.keys = nn.ModuleList(nn.Linear(channels, key_width) for _ in range(2))
        self.shared_key = nn.Linear(key_width, key_width)
        self.values = nn.ModuleList(nn.Linear(channels, channels) for _ in range(2))
        self.mixers = nn.ModuleList(nn.Linear(position_count, position_count) for _ in range(2))
        self.gains = nn.Parameter(torch.zeros(2))  # zero, so that the pretrained features are unchanged at first

    def forward(self, rgb: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        rgb_tokens, noise_tokens = rgb.flatten(2).mT, noise.flatten(2).mT
        correlation = self.shared_key(self.keys[0](rgb_tokens)) @ self.shared_key(self.keys[1](noise_tokens)).mT
        rgb_update = self.mixers[0](correlation).softmax(dim=2) @ self.values[0](noise_tokens)
        noise_update = self.mixers[1](correlation.mT).softmax(dim=2) @ self.values[1](rgb_tokens)
        return (
            rgb + self.gains[0] * rgb_update.mT.unflatten(2, rgb.shape[2:]),
            noise + self.gains[1] * noise_update.mT.unflatten(2, noise.shape[2:]),
        )
