"""The attention map's losses (Section 3.3). Maps are (B, 1, h, w), masks (B, H, W) uint8."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

DECISION_LOG_ODDS = -3  # a uniform map of 0.05 separates the classes, because most of a fake may be unmodified


def downsample_masks(masks: Tensor, grid: tuple[int, ...]) -> Tensor:
    """Return the forged fraction of each `grid` cell of `masks`, with shape (B, 1, h, w)."""
    return F.adaptive_avg_pool2d(masks[:, None].float() / 255, (grid[-2], grid[-1]))


@dataclass(frozen=True)
class PaperLoss:
    """The paper's map loss: Eq. 3 for samples with `use_mask`, and Eq. 4 for the others."""

    peak: float = 0.75
    warm_up: int = 0  # steps over which the weight of `compute_warm_up_loss` decays to 0

    def __call__(self, maps: Tensor, masks: Tensor, labels: Tensor, use_mask: Tensor) -> Tensor:
        cells, targets = maps.flatten(1), downsample_masks(masks, maps.shape).flatten(1)
        supervised_loss = (cells - targets).abs().mean(dim=1)
        weak_loss = torch.where(labels == 1, (cells.amax(dim=1) - self.peak).abs(), cells.mean(dim=1))
        return torch.where(use_mask, supervised_loss, weak_loss).mean()


@dataclass(frozen=True)
class BalancedLoss:
    """A map loss for short runs and for fakes without masks. It is not from the paper.

    The L1 gradient vanishes where the sigmoid saturates, so cross-entropy is added. Cross-entropy alone would leave
    uncertain cells above the 0.1 threshold. The peak loss of Eq. 4 is minimised by activating one fixed cell of every
    face, so this loss instead classifies by the mean log-odds of all cells, which favours no position.
    """

    l1_weight: float = 4

    def __call__(self, maps: Tensor, masks: Tensor, labels: Tensor, use_mask: Tensor) -> Tensor:
        cells, targets = maps.flatten(1), downsample_masks(masks, maps.shape).flatten(1)
        is_fake = labels == 1
        is_unmasked_fake = is_fake & ~use_mask
        cell_loss = _compute_cross_entropy(cells, targets) + self.l1_weight * (cells - targets).abs()
        log_odds = ((cells + 1e-3).log() - (1 - cells + 1e-3).log()).mean(dim=1)
        image_loss = _compute_cross_entropy((log_odds - DECISION_LOG_ODDS).sigmoid(), is_fake.float())
        image_weight = torch.where(is_fake, is_unmasked_fake, is_unmasked_fake.sum() / is_fake.sum().clamp(min=1))
        return (cell_loss.mean(dim=1) * ~is_unmasked_fake + image_loss * image_weight).mean()


def compute_warm_up_loss(maps: Tensor, masks: Tensor, labels: Tensor, use_mask: Tensor) -> Tensor:
    """Return a cross-entropy loss that prevents the map from collapsing early in training.

    Until the features localise forgeries, the L1 optimum is an all-zero map, which blocks the classifier's input.
    The cross-entropy optimum is the fraction of forged cells, which is above zero.
    """
    return 4 * BalancedLoss(l1_weight=0)(maps, masks, labels, use_mask)


def _compute_cross_entropy(probability: Tensor, target: Tensor) -> Tensor:
    """Return the element-wise binary cross-entropy. `F.binary_cross_entropy` raises an error under autocast."""
    return -target * (probability + 1e-6).log() - (1 - target) * (1 - probability + 1e-6).log()
