"""Face X-ray (Li et al., CVPR 2020): a face is classified by its predicted blending boundary."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.transforms.v2.functional import gaussian_blur

from forgery.detection.batch import Batch
from forgery.detection.multi_head import MultiHeadNetwork, compute_masked_mean
from forgery.detection.output import Output
from forgery.errors import UserError

SCALE_COUNT = 4
INITIAL_BOUNDARY_LOGIT = -4  # few pixels lie on a boundary
INITIAL_GAIN = 50  # the mean of an X-ray is a few hundredths, and must move the logit from the first step


class FaceXray(MultiHeadNetwork):
    def __init__(self, backbone: dict[str, Any], size: int, boundary: float = 100) -> None:
        super().__init__(backbone, size)
        if not hasattr(self.backbone, "forward_intermediates"):
            raise UserError(
                f"FaceXray requires forward_intermediates(), which backbone.model={backbone['model']} lacks"
            )
        self.boundary = boundary
        shapes = self.probe_feature_shapes(self._extract_features)
        # One 1×1 convolution per scale equals one on the upsampled and concatenated scales, with less memory.
        self.projections = nn.ModuleList(nn.Conv2d(channels, 1, 1, bias=False) for channels, _, _ in shapes)
        for parameter in self.projections.parameters():
            nn.init.normal_(parameter, std=1e-3)
        self.boundary_bias = nn.Parameter(torch.tensor(float(INITIAL_BOUNDARY_LOGIT)))
        self.gain, self.bias = nn.Parameter(torch.tensor(float(INITIAL_GAIN))), nn.Parameter(torch.tensor(-1.0))

    def _extract_features(self, inputs: Tensor) -> list[Tensor]:
        return self.backbone.forward_intermediates(inputs, SCALE_COUNT, intermediates_only=True)  # type: ignore[operator]

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Output:
        grids = self._extract_features(self.normalise_images(images))
        scale_logits = [
            F.interpolate(projection(grid).float(), self.size, mode="bilinear")[:, 0]
            for projection, grid in zip(self.projections, grids, strict=True)
        ]
        xray_logits = torch.stack(scale_logits).sum(dim=0) + self.boundary_bias
        logits = self.gain * xray_logits.sigmoid().mean(dim=(1, 2)) + self.bias
        return Output(logits, features=grids[-1].mean(dim=(2, 3)), auxiliary={"xray_logits": xray_logits})

    def compute_losses(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        xray_logits, target = output.auxiliary["xray_logits"], compute_xray(batch.masks)
        losses = F.binary_cross_entropy_with_logits(xray_logits, target, reduction="none").mean(dim=(1, 2))
        return {"boundary": self.boundary * compute_masked_mean(losses, batch.has_mask)}


def compute_xray(masks: Tensor) -> Tensor:
    """Return 4 M (1 - M) (Eq. 2), where M is (B, H, W) `masks` after a 5×5 Gaussian blur."""
    with torch.autocast(masks.device.type, enabled=False):
        blurred = gaussian_blur(masks[:, None], [5, 5])[:, 0].clamp(0, 1)
    return 4 * blurred * (1 - blurred)
