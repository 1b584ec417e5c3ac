"""Attention-map metrics (Section 5.4), one value for each sample. Maps and masks are (B, 1, h, w) in [0, 1]."""

import torch
from torch import Tensor
from torch.nn import functional as F

THRESHOLD = 0.1
MAP_METRICS = ("iinc", "iou", "cosine", "pbca")
PIXEL_METRICS = ("pixel_auc", "pixel_ap", "pixel_f1")
PIXEL_F1_THRESHOLD = 0.5
CURVE_THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)


def compute_map_metrics(maps: Tensor, masks: Tensor) -> dict[str, Tensor]:
    """Return `MAP_METRICS` per sample. IoU and cosine similarity are NaN for an empty mask."""
    predicted, true = (maps > THRESHOLD).flatten(1), (masks > THRESHOLD).flatten(1)
    predicted_area, true_area, intersection, union = (
        x.float().mean(dim=1) for x in (predicted, true, predicted & true, predicted | true)
    )
    non_containment = torch.where(
        (predicted_area > 0) & (true_area > 0),
        2 - intersection / predicted_area - intersection / true_area,
        (union > 0).float(),
    )
    return {
        "iinc": non_containment / (3 - union),  # Eq. 5, where |U| is a fraction of the pixels
        "iou": torch.where(true_area > 0, intersection / union, torch.nan),
        "cosine": torch.where(
            true_area > 0, (intersection / (predicted_area * true_area).sqrt()).nan_to_num(), torch.nan
        ),
        "pbca": (predicted == true).float().mean(dim=1),
    }


def compute_pixel_metrics(maps: Tensor, masks: Tensor) -> dict[str, Tensor]:
    """Return `PIXEL_METRICS` per sample, with `maps` upsampled to the (B, H, W) uint8 `masks`.

    They are NaN unless the mask has both forged and unchanged pixels. All shapes are static, so a GPU is not
    synchronised.
    """
    pixels, order = F.interpolate(maps.float(), masks.shape[1:], mode="bilinear").flatten(1).sort(dim=1)
    is_forged = (masks > 255 * THRESHOLD).flatten(1).gather(1, order)
    pixel_count, forged_count = pixels.shape[1], is_forged.sum(dim=1).double()
    # For each pixel as the threshold: the number of pixels below it, and of unchanged pixels below and at most it.
    below, at_most = (torch.searchsorted(pixels, pixels, right=right) for right in (False, True))
    unchanged_counts = F.pad((~is_forged).cumsum(dim=1), (1, 0))
    unchanged_below, unchanged_at_most = unchanged_counts.gather(1, below), unchanged_counts.gather(1, at_most)
    pair_count = forged_count * (pixel_count - forged_count)
    auc = ((unchanged_below + unchanged_at_most) * is_forged).sum(dim=1) / (2 * pair_count)
    precision = (forged_count[:, None] - (below - unchanged_below)) / (pixel_count - below)
    average_precision = (precision * is_forged).sum(dim=1) / forged_count
    is_predicted = pixels > PIXEL_F1_THRESHOLD
    f1 = 2 * (is_predicted & is_forged).sum(dim=1) / (is_predicted.sum(dim=1) + forged_count)
    metrics = torch.stack([auc, average_precision, f1]).float().masked_fill(pair_count == 0, torch.nan)
    return dict(zip(PIXEL_METRICS, metrics, strict=True))


def compute_threshold_curves(maps: Tensor, masks: Tensor) -> dict[str, Tensor]:
    """Return PBCA, (B, thresholds), varying one threshold with the other fixed at `THRESHOLD` (Fig. 9)."""
    thresholds = torch.tensor(CURVE_THRESHOLDS).to(maps, non_blocking=True)[:, None]  # no GPU synchronisation
    maps, masks = maps.flatten(2), masks.flatten(2)
    return {
        "pbca_by_map_threshold": ((maps > thresholds) == (masks > THRESHOLD)).float().mean(dim=2),
        "pbca_by_mask_threshold": ((maps > THRESHOLD) == (masks > thresholds)).float().mean(dim=2),
    }
