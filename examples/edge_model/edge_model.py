"""A model with two more losses, on the edge of the forged region and on the fake type, and a metric for the edge.

From this directory:

    python -m forgery.run --config-dir conf model=edge_model +metrics@metrics.edge_dice=edge_dice hydra.run.dir=RUN
    forgery predict RUN face.jpg --out predictions --trust edge_model
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from forgery import Batch, Output


class EdgeModel(nn.Module):
    def __init__(self, width: int, edge_weight: float, fake_type_weight: float, fake_type_count: int) -> None:
        """Build the model. forgery passes `fake_type_count` from the training data; the YAML file sets the rest."""
        super().__init__()
        self.edge_weight, self.fake_type_weight = edge_weight, fake_type_weight
        self.encoder = nn.Sequential(
            nn.Conv2d(3, width, 3, stride=2, padding=1),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, stride=2, padding=1),
            nn.BatchNorm2d(width),
            nn.ReLU(),
        )
        self.classifier = nn.Linear(width, 2)
        self.edge_head = nn.Conv2d(width, 1, 3, padding=1)
        self.fake_type_head = nn.Linear(width, fake_type_count)

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Output:
        grid = self.encoder(images.permute(0, 3, 1, 2) / 127.5 - 1)
        features = grid.mean(dim=(2, 3))
        auxiliary = {"edge_logits": self.edge_head(grid), "fake_type_logits": self.fake_type_head(features)}
        return Output(self.classifier(features), features=features, auxiliary=auxiliary)

    def compute_losses(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        edge_logits = output.auxiliary["edge_logits"].float()
        target = find_edges(batch.masks, edge_logits.shape[2:])
        edge_losses = F.binary_cross_entropy_with_logits(edge_logits, target, reduction="none").mean(dim=(1, 2, 3))
        fake_type_loss = F.cross_entropy(output.auxiliary["fake_type_logits"].float(), batch.fake_types)
        return {
            "edge": self.edge_weight * (edge_losses * batch.has_mask).mean(),
            "fake_type": self.fake_type_weight * fake_type_loss,
        }


def find_edges(masks: Tensor, grid: torch.Size) -> Tensor:
    """Return the edges of the (B, H, W) `masks` as (B, 1, *`grid`), by dilation minus erosion."""
    masks = masks[:, None]
    return F.adaptive_max_pool2d(F.max_pool2d(masks, 3, 1, 1) + F.max_pool2d(-masks, 3, 1, 1), grid)


def compute_edge_dice(output: Output, batch: Batch) -> Tensor:
    """Return the soft Dice coefficient of each predicted edge. NaN excludes a face without an edge from the mean."""
    predicted = output.auxiliary["edge_logits"].sigmoid()
    target = find_edges(batch.masks, predicted.shape[2:])
    dice = 2 * (predicted * target).sum(dim=(1, 2, 3)) / (predicted + target).sum(dim=(1, 2, 3))
    return torch.where(batch.has_mask & (target.sum(dim=(1, 2, 3)) > 0), dice, torch.nan)
