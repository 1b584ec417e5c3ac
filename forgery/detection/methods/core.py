"""CORE (Ni et al., CVPR Workshops 2022): two random views of a face must have the same features."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from forgery.detection.batch import Batch
from forgery.detection.network import Network
from forgery.detection.output import Output


class Core(Network):
    def __init__(self, backbone: dict[str, Any], size: int, consistency: float = 1) -> None:
        super().__init__(backbone, size)
        self.consistency = consistency
        self.features: list[Tensor] = []
        self.backbone.get_classifier().register_forward_pre_hook(self._capture_features)  # type: ignore[operator]

    def _capture_features(self, classifier: nn.Module, inputs: tuple[Tensor]) -> None:
        self.features.append(inputs[0].flatten(1))

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Output:
        inputs = self.normalise_images(images)
        if not self.training:
            return Output(self.backbone(inputs), features=self.features.pop())
        first_logits, second_logits = self.backbone(sample_views(torch.cat([inputs, inputs]))).chunk(2)
        return Output(first_logits, auxiliary={"second_logits": second_logits, "features": self.features.pop()})

    def compute_losses(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        first_features, second_features = output.auxiliary["features"].float().chunk(2)
        similarity = F.cosine_similarity(first_features, second_features)
        classes = batch.fake_types if self.backbone_config.class_count > 2 else batch.labels
        return {
            "second_view": F.cross_entropy(output.auxiliary["second_logits"].float(), classes),
            "consistency": self.consistency * (1 - similarity).square().mean(),
        }


def sample_views(images: Tensor) -> Tensor:
    """Apply the paper's RaAug to square `images`: a random flip, then nothing, random erasing or a random crop."""
    count, size, device = len(images), images.shape[-1], images.device
    choices = torch.randint(3, (count, 1, 1, 1), device=device)
    images = torch.where(torch.rand(count, 1, 1, 1, device=device) < 0.5, images.flip(3), images)
    positions = (2 * torch.arange(size, device=device) + 1) / size - 1  # pixel centres in [-1, 1]
    grid = torch.stack(torch.meshgrid(positions, positions, indexing="xy"), dim=2)

    centres, half_sizes = _sample_boxes(count, (0.02, 0.2), (0.5, 2), device)
    is_erased = ((grid - centres).abs() < half_sizes).all(dim=3)[:, None] & (choices == 1)
    centres, half_sizes = _sample_boxes(count, (1 / 1.3, 1), (0.9, 1.1), device)
    crops = F.grid_sample(images, centres + grid * half_sizes, padding_mode="border", align_corners=False)
    return torch.where(choices == 2, crops, images * ~is_erased)


def _sample_boxes(
    count: int, area_range: tuple[float, float], aspect_range: tuple[float, float], device: torch.device
) -> tuple[Tensor, Tensor]:
    """Return the centres and half sizes, each (count, 1, 1, 2), of random boxes inside [-1, 1]²."""
    area, aspect = (
        low + (high - low) * torch.rand(count, 1, 1, device=device) for low, high in (area_range, aspect_range)
    )
    half_sizes = torch.stack([area * aspect, area / aspect], dim=3).sqrt().clamp(max=1)
    return (1 - half_sizes) * (2 * torch.rand_like(half_sizes) - 1), half_sizes
