"""Attention heads: features (B, C, H, W) to a map (B, 1, H, W) in [0, 1], in float32."""

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional as F

from forgery.errors import UserError


class RegressionHead(nn.Module):
    """A separable convolution to one channel. The paper's extra channel would disturb pretrained weights."""

    def __init__(self, channels: int, grid: tuple[int, int]) -> None:
        super().__init__()
        self.depthwise = nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False)
        self.pointwise = nn.Conv2d(channels, 1, 1, bias=False)

    def forward(self, features: Tensor, labels: Tensor | None) -> Tensor:
        return self.pointwise(self.depthwise(features)).float().sigmoid()


class PcaHead(nn.Module):
    """The PCA projection of Eq. 1. Evaluation uses running averages, so that scores are independent of the batch."""

    MOMENTUM = 0.9
    vector: Tensor
    mean: Tensor

    def __init__(self, channels: int, grid: tuple[int, int]) -> None:
        super().__init__()
        self.register_buffer("vector", torch.zeros(channels))
        self.register_buffer("mean", torch.zeros(channels))

    def forward(self, features: Tensor, labels: Tensor | None) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            cell_features = features.float().permute(0, 2, 3, 1)
            mean, vector = self.mean, self.vector
            if self.training:
                assert labels is not None
                batch_mean = cell_features.mean(dim=(0, 1, 2))
                mean, vector = self._update_statistics(cell_features.detach(), batch_mean.detach(), labels)
                mean = mean + batch_mean - batch_mean.detach()
            return ((cell_features - mean) @ vector).sigmoid()[:, None]

    @torch.no_grad()
    def _update_statistics(self, cell_features: Tensor, batch_mean: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        mean = _average_across_ranks(batch_mean.clone())
        centred = (cell_features - mean).flatten(0, 2)
        vector = compute_leading_eigenvector(_average_across_ranks(centred.T @ centred / len(centred)))
        label_correlation = _average_across_ranks(
            (labels - labels.float().mean()) @ (cell_features.mean(dim=(1, 2)) @ vector)
        )
        vector = torch.where(label_correlation < 0, -vector, vector)
        update_rate = torch.where(self.vector.any(), 1 - self.MOMENTUM, 1.0)  # the first batch initialises the averages
        self.mean.lerp_(mean, update_rate)
        self.vector.copy_(F.normalize(self.vector.lerp(vector, update_rate), dim=0))
        return mean, vector


def compute_leading_eigenvector(covariance: Tensor) -> Tensor:
    """Apply the 256th power of `covariance`, which is cheaper than an SVD and needs no GPU synchronisation."""
    for _ in range(3):
        covariance = covariance / covariance.trace().clamp(min=1e-30)
        covariance = covariance @ covariance
    vector = covariance.index_select(0, covariance.diagonal().argmax()[None])[0]
    for _ in range(32):
        vector = F.normalize(covariance @ vector, dim=0, eps=1e-30)
    return vector


def _average_across_ranks(value: Tensor) -> Tensor:
    if distributed.is_initialized():
        distributed.all_reduce(value)
        value /= distributed.get_world_size()
    return value


class MamHead(nn.Module):
    """The manipulation appearance model of the paper's CVPR version: mean + bases × predicted weights."""

    BASIS_COUNT = 10
    mean: Tensor
    bases: Tensor

    def __init__(self, channels: int, grid: tuple[int, int]) -> None:
        super().__init__()
        self.block = nn.Sequential(
            nn.Conv2d(channels, channels, 3, 2, 1, groups=channels, bias=False),
            nn.Conv2d(channels, 64, 1, bias=False),
            nn.BatchNorm2d(64),
            nn.ReLU(),
        )
        self.linear = nn.Linear(64 * ((grid[0] + 1) // 2) * ((grid[1] + 1) // 2), self.BASIS_COUNT)
        self.register_buffer("mean", torch.full((1, *grid), 0.5))
        self.register_buffer("bases", torch.zeros(self.BASIS_COUNT, *grid))

    def fit(self, masks: Tensor) -> None:
        """Set `mean` and `bases` from a PCA of (N, 1, H, W) `masks`. Each basis is scaled by its standard deviation."""
        if not masks.any():
            raise UserError(
                f"attention=mam requires fakes with masks, but all {len(masks)} training masks are empty. "
                "Add masks, set self_blend.share above 0, or choose another attention head."
            )
        self.mean.copy_(masks.mean(dim=0))
        _, singular_values, directions = torch.linalg.svd((masks - self.mean).flatten(1), full_matrices=False)
        bases = (directions * singular_values[:, None] / len(masks) ** 0.5)[: self.BASIS_COUNT]
        self.bases[: len(bases)] = bases.view(-1, *masks.shape[2:])

    def forward(self, features: Tensor, labels: Tensor | None) -> Tensor:
        weights = self.linear(self.block(features).flatten(1)).float()
        unclamped = (self.mean + (weights[:, :, None, None] * self.bases).sum(dim=1))[:, None]
        # The clamp has a straight-through gradient, so that a saturated cell can recover.
        return unclamped.detach().clamp(0, 1) + (unclamped - unclamped.detach())
