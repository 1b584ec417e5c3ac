"""Metrics for generated faces. A metric whose weights are unavailable raises `UserError` and is reported as null."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchmetrics.image.fid import FrechetInceptionDistance

from forgery.errors import UserError
from forgery.faces.warp import blur_masked
from forgery.hub.timm_weights import create_timm_model
from forgery.hub.torch_hub import translate_download_errors

INCEPTION_FEATURES = 2048


def compute_skin_colour_error(image: np.ndarray, target: np.ndarray, skin_mask: np.ndarray) -> float:
    """Return the mean CIE76 ΔE over `skin_mask` between float RGB images, blurred by 1/16 of their size.

    Unlike a difference of means, which any colour transfer reduces to zero, it also measures illumination errors.
    """
    image_lab, target_lab = (
        cv2.cvtColor(blur_masked(rgb, skin_mask, len(skin_mask) / 16), cv2.COLOR_RGB2Lab) for rgb in (image, target)
    )
    return float(np.linalg.norm(image_lab - target_lab, axis=2)[skin_mask].mean())


def compute_component_distance(
    image: np.ndarray, reference: np.ndarray, component_mask: np.ndarray, skin_mask: np.ndarray
) -> float:
    """Return the L1 distance in `component_mask` after matching the mean skin colour of `reference` to `image`."""
    gain = image[skin_mask].mean(axis=0) / (reference[skin_mask].mean(axis=0) + 1e-6)
    return float(np.abs(image[component_mask] - reference[component_mask] * gain).mean())


class _TimmFeatures(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.network = create_timm_model(name, "pretrained", "trials.fid", num_classes=0).eval()

    def forward(self, images: Tensor) -> Tensor:
        config = dict(getattr(self.network, "pretrained_cfg", {}))
        mean, std = (torch.tensor(config[name])[:, None, None] for name in ("mean", "std"))
        return self.network((F.interpolate(images / 255, config["input_size"][1:], mode="bilinear") - mean) / std)


@torch.inference_mode()
def compute_fid(real: Sequence[np.ndarray], generated: Sequence[np.ndarray], network: str) -> float:
    """Return the FID of uint8 images. `network` is "inception" or a timm name; values depend on `network`."""
    features = None if network == "inception" else _TimmFeatures(network)
    feature_count = features(torch.zeros(1, 3, 64, 64)).shape[1] if features else INCEPTION_FEATURES
    if (image_count := min(len(real), len(generated))) <= feature_count:  # the covariance would be singular
        raise UserError(
            f"needs more distinct images than {network}'s {feature_count} features, and there are {image_count}. "
            "Raise trials.pairs, on a test split that is large enough"
        )
    with translate_download_errors("Inception", "trials.fid=resnet18"):
        metric = FrechetInceptionDistance(features or INCEPTION_FEATURES)
    for images, is_real in [(real, True), (generated, False)]:
        for batch in torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).split(16):
            metric.update(batch, real=is_real)
    return float(metric.compute())
