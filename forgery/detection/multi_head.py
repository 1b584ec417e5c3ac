"""The base class of methods that replace the backbone's classifier with custom layers."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from forgery.detection.network import Network
from forgery.errors import UserError


class MultiHeadNetwork(Network):
    """A convolutional timm backbone without its classifier. The name of a second backbone must end in `backbone`."""

    def __init__(self, backbone: dict[str, Any], size: int) -> None:
        super().__init__(backbone, size)
        timm_model: Any = self.backbone
        is_channels_first = getattr(timm_model, "output_fmt", "NCHW") == "NCHW"
        if not hasattr(timm_model, "reset_classifier") or hasattr(timm_model, "patch_embed") or not is_channels_first:
            raise UserError(
                f"{type(self).__name__} requires a convolutional timm backbone, "
                f"got backbone.model={self.backbone_config.model}"
            )
        timm_model.reset_classifier(0)

    def new_parameters(self) -> list[nn.Parameter]:
        return [value for name, value in self.named_parameters() if not name.partition(".")[0].endswith("backbone")]

    def probe_feature_shapes(self, extract_features: Callable[[Tensor], Sequence[Tensor]]) -> list[torch.Size]:
        """Return the (C, H, W) of each output of `extract_features`, and freeze the parameters that none depends on.

        DDP fails on a trainable parameter without a gradient.
        """
        self.backbone.eval()
        features = extract_features(torch.zeros(1, 3, self.size, self.size))
        self.train()
        total = torch.stack([feature.sum() for feature in features]).sum()
        if total.requires_grad:
            parameters = [parameter for parameter in self.backbone.parameters() if parameter.requires_grad]
            gradients = torch.autograd.grad(total, parameters, allow_unused=True)
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.requires_grad = gradient is not None
        return [feature.shape[1:] for feature in features]

    def split_backbone(self, stage_ends: Sequence[str], stage_count: int) -> tuple[list[list[str]], list[torch.Size]]:
        """Return the child names and output shape of each stage. The backbone must run its children in order."""
        names = [name for name, _ in self.backbone.named_children()]
        if len(stage_ends) != stage_count or [name for name in names if name in stage_ends] != list(stage_ends):
            raise UserError(
                f"model.stage_ends must name {stage_count} children of backbone.model={self.backbone_config.model} "
                f"in order, got {list(stage_ends)}. Choices: {', '.join(names)}"
            )
        stops = [names.index(name) + 1 for name in stage_ends]
        stages = [names[start:stop] for start, stop in zip([0, *stops], stops, strict=False)]

        def extract_features(features: Tensor) -> list[Tensor]:
            return [features := run_stage(self.backbone, stage, features) for stage in stages]

        return stages, self.probe_feature_shapes(extract_features)


def run_stage(backbone: nn.Module, child_names: Sequence[str], features: Tensor) -> Tensor:
    for name in child_names:
        features = getattr(backbone, name)(features)
    return features


def build_conv_block(in_channels: int, out_channels: int, kernel_size: int = 1, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU())


def compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Return the mean of `values` where the boolean `mask` is set, or 0. Indexing would synchronise the GPU."""
    return (values * mask).sum() / mask.sum().clamp(min=1)


def to_signed_pixels(images: Tensor) -> Tensor:
    """Return (B, H, W, 3) uint8 `images` as (B, 3, H, W) in [-1, 1], the range of a decoder that ends in tanh."""
    return images.permute(0, 3, 1, 2) / 127.5 - 1
