"""RECCE (Cao et al., CVPR 2022): a decoder learns to reconstruct reals only, and its error guides the classifier."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from forgery.detection.batch import Batch
from forgery.detection.multi_head import (
    MultiHeadNetwork,
    build_conv_block,
    compute_masked_mean,
    run_stage,
    to_signed_pixels,
)
from forgery.detection.output import Output
from forgery.errors import UserError

DROPOUT = 0.2
EMBEDDING_NAMES = ("encoder", "coarse_decoder", "fine_decoder")


class Recce(MultiHeadNetwork):
    def __init__(
        self,
        backbone: dict[str, Any],
        size: int,
        stage_ends: Sequence[str],
        width: int = 256,
        reconstruction: float = 0.1,
        metric: float = 0.1,
    ) -> None:
        """`stage_ends` names the layers that feed the decoder, the graph, the guided attention and the classifier."""
        super().__init__(backbone, size)
        self.reconstruction, self.metric = reconstruction, metric
        self.stages, shapes = self.split_backbone(stage_ends, 4)
        if shapes[0][1:] != shapes[1][1:]:
            raise UserError(
                "The first two layers in model.stage_ends must have equal grids, "
                f"got {tuple(shapes[0][1:])} and {tuple(shapes[1][1:])}"
            )
        self.coarse_decoder = nn.Sequential(_build_upsampling_block(shapes[0][0], width), ResidualBlock(width))
        self.fine_decoder = nn.Sequential(_build_upsampling_block(width, width // 2), ResidualBlock(width // 2))
        self.pixel_decoder = nn.Sequential(
            _build_upsampling_block(width // 2, width // 4), nn.Conv2d(width // 4, 3, 1, bias=False), nn.Tanh()
        )
        self.graph = GraphReasoning(shapes[1][0], width)
        self.error_gate = nn.Sequential(
            nn.Conv2d(3, 3, 3, padding=1, bias=False), nn.ReLU(), nn.Conv2d(3, 1, 1, bias=False), nn.Sigmoid()
        )
        self.gated_projection = build_conv_block(shapes[2][0], shapes[2][0])
        self.dropout = nn.Dropout(DROPOUT)
        self.classifier = nn.Linear(shapes[3][0], 1)

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Output:
        encoded = run_stage(self.backbone, self.stages[0], self.normalise_images(images))
        coarse = self.coarse_decoder(self.dropout(encoded))
        fine = self.fine_decoder(coarse)
        error = (_resize_grid(self.pixel_decoder(fine), images.shape[1:3]) - to_signed_pixels(images)).abs()
        features = run_stage(self.backbone, self.stages[1], encoded)
        features = run_stage(self.backbone, self.stages[2], features + self.graph(features, coarse, fine))
        attention = self.error_gate(_resize_grid(error, features.shape[2:]))
        features = attention * self.gated_projection(features) + self.dropout(features)
        pooled = run_stage(self.backbone, self.stages[3], features).mean(dim=(2, 3))
        grids = zip(EMBEDDING_NAMES, (encoded, coarse, fine), strict=True)
        auxiliary = {name: grid.mean(dim=(2, 3)) for name, grid in grids} | {"error": error.mean(dim=(1, 2, 3))}
        return Output(self.classifier(self.dropout(pooled))[:, 0], features=pooled, auxiliary=auxiliary)

    def compute_losses(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        metric_losses = [compute_metric_loss(output.auxiliary[name], batch.labels) for name in EMBEDDING_NAMES]
        return {
            "reconstruction": self.reconstruction * compute_masked_mean(output.auxiliary["error"], batch.labels == 0),
            "metric": self.metric * torch.stack(metric_losses).sum(),
        }


def compute_metric_loss(embeddings: Tensor, labels: Tensor) -> Tensor:
    """Return 1 + the mean real-real cosine distance - the mean real-fake one. Pairs of fakes are unconstrained."""
    distances = (1 - F.cosine_similarity(embeddings.float()[:, None], embeddings.float(), dim=2)) / 2
    is_real_pair = (labels[:, None] + labels == 0).triu(1)
    return 1 + compute_masked_mean(distances, is_real_pair) - compute_masked_mean(distances, labels[:, None] != labels)


class GraphReasoning(nn.Module):
    """Multi-scale graph reasoning: each encoder cell aggregates the decoder cells that cover the same pixels."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.embedding = _build_mlp(channels, width)
        self.coarse = NeighbourAggregation(channels, width, width, ratio=2)
        self.fine = NeighbourAggregation(channels, width // 2, width, ratio=4)
        self.projection = nn.Sequential(_build_mlp(3 * width, channels), nn.Dropout(DROPOUT))

    def forward(self, features: Tensor, coarse: Tensor, fine: Tensor) -> Tensor:
        cells = features.permute(0, 2, 3, 1)
        vertices = self.embedding(cells)
        messages = [self.coarse(cells, vertices, coarse), self.fine(cells, vertices, fine), vertices]
        return self.projection(torch.cat(messages, dim=3).sigmoid()).permute(0, 3, 1, 2)


class NeighbourAggregation(nn.Module):
    def __init__(self, encoder_channels: int, decoder_channels: int, width: int, ratio: int) -> None:
        super().__init__()
        self.ratio = ratio
        self.embedding = _build_mlp(decoder_channels, width)
        self.vertex_score, self.neighbour_score = (nn.Linear(width, 1, bias=False) for _ in range(2))
        self.gate = nn.Linear(encoder_channels, width, bias=False)

    def forward(self, cells: Tensor, vertices: Tensor, decoded: Tensor) -> Tensor:
        """`cells` and `vertices` are (B, H, W, C), and `decoded` is (B, C, `ratio` H, `ratio` W)."""
        blocks = decoded.unflatten(3, (-1, self.ratio)).unflatten(2, (-1, self.ratio))
        neighbours = self.embedding(blocks.permute(0, 2, 4, 3, 5, 1).flatten(3, 4))
        weights = (self.vertex_score(vertices)[:, :, :, None] + self.neighbour_score(neighbours)).relu().softmax(dim=3)
        return (weights * neighbours).sum(dim=3) * (1 - self.gate(cells).sigmoid())


class ResidualBlock(nn.Module):
    """Xception's middle-flow block."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Sequential(nn.ReLU(), _build_separable_conv(channels, channels)) for _ in range(3))
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layers(features)


def _build_separable_conv(in_channels: int, out_channels: int) -> nn.Sequential:
    depthwise = nn.Conv2d(in_channels, in_channels, 3, padding=1, groups=in_channels, bias=False)
    return nn.Sequential(depthwise, nn.Conv2d(in_channels, out_channels, 1, bias=False), nn.BatchNorm2d(out_channels))


def _build_upsampling_block(in_channels: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(nn.Upsample(scale_factor=2), _build_separable_conv(in_channels, out_channels), nn.ReLU())


def _build_mlp(in_width: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(in_width, width, bias=False), nn.ReLU(), nn.Linear(width, width, bias=False))


def _resize_grid(features: Tensor, grid: Sequence[int]) -> Tensor:
    return F.interpolate(features, tuple(grid), mode="bilinear", align_corners=True)
