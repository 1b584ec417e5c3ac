"""GenD (Yermakov et al., WACV 2026): a linear classifier on L2-normalised features."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from forgery.detection.network import Network
from forgery.detection.output import Output


class GenD(Network):
    def __init__(self, backbone: dict[str, Any], size: int, uniformity: float = 0.5, alignment: float = 0.1) -> None:
        super().__init__(backbone, size)
        self.uniformity, self.alignment = uniformity, alignment
        self.features: list[Tensor] = []
        self.backbone.get_classifier().register_forward_pre_hook(self._normalise_features)  # type: ignore[operator]

    def _normalise_features(self, classifier: Any, inputs: tuple[Tensor]) -> Tensor:
        self.features.append(F.normalize(inputs[0].float(), dim=1))
        return self.features[-1]

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Output:
        logits = self.backbone(self.normalise_images(images))
        features = self.features.pop().flatten(1)
        if labels is None:
            return Output(logits, features=features)
        losses = {
            "uniformity": self.uniformity * compute_uniformity_loss(features),
            "alignment": self.alignment * compute_alignment_loss(features, labels),
        }
        return Output(logits, losses=losses)


def compute_uniformity_loss(features: Tensor) -> Tensor:
    """Return Wang and Isola's uniformity loss, which is lowest for `features` uniform on the unit sphere."""
    pair_mask = torch.ones(len(features), len(features), device=features.device).triu(1)
    return ((-2 * _compute_squared_distances(features)).exp() * pair_mask).sum().div(pair_mask.sum()).log()


def compute_alignment_loss(features: Tensor, labels: Tensor) -> Tensor:
    """Return the mean squared distance between pairs of `features` with equal `labels`."""
    pair_mask = (labels[:, None] == labels).triu(1)
    return (_compute_squared_distances(features) * pair_mask).sum() / pair_mask.sum().clamp(min=1)


def _compute_squared_distances(features: Tensor) -> Tensor:
    return (features[:, None] - features).square().sum(dim=2)
