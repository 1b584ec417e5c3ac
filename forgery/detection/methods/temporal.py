"""A small temporal transformer over the per-frame features of any backbone."""

from typing import Any

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from forgery.detection.network import Network
from forgery.detection.output import Output
from forgery.errors import UserError


class Temporal(Network):
    def __init__(self, backbone: dict[str, Any], size: int, frames: int, width: int = 128, layers: int = 2) -> None:
        if frames < 2:
            raise UserError(f"model=temporal requires input.frames of at least 2, got {frames}. Set input=clip.")
        super().__init__(backbone, size)
        classifier = self.backbone.get_classifier()  # type: ignore[operator]
        name = next(name for name, module in self.backbone.named_modules() if module is classifier)
        self.backbone.set_submodule(name, nn.Identity())  # the backbone now returns pooled features
        with torch.no_grad():
            channels = self.backbone.eval()(torch.zeros(1, 3, size, size)).numel()
        self.project = nn.Linear(channels, width)
        self.class_token, self.positions = (
            nn.Parameter(0.02 * torch.randn(1, count, width)) for count in (1, 1 + frames)
        )
        self.blocks = nn.Sequential(
            *(Block(width, num_heads=4, mlp_ratio=2) for _ in range(layers)), nn.LayerNorm(width)
        )
        self.classifier = nn.Linear(width, self.backbone_config.class_count)
        self.train()

    def new_parameters(self) -> list[nn.Parameter]:
        return [parameter for name, parameter in self.named_parameters() if not name.startswith("backbone.")]

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Output:
        """Classify the clips in `images`, of shape (B, T, H, W, 3)."""
        frame_features = self.project(self.backbone(self.normalise_images(images.flatten(0, 1))).flatten(1))
        clip_features = frame_features.unflatten(0, images.shape[:2])
        tokens = (
            torch.cat([self.class_token.expand(clip_features.shape[0], -1, -1), clip_features], dim=1) + self.positions
        )
        features = self.blocks(tokens)[:, 0]
        return Output(self.classifier(features), features=features)
