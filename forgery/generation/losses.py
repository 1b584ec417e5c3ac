"""The generators' losses (Section III-E)."""

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional as F

from forgery.hub.timm_weights import create_timm_model

REGION_WEIGHTS = (0, 2, 4, 3, 3)  # background, skin, eye, nose, mouth
VGG_STAGE_ENDS = (2, 4, 7, 10, 13)  # convolutions up to relu1_2, relu2_2, relu3_3, relu4_3 and relu5_3


def compute_region_l1(face: Tensor, target: Tensor, segments: Tensor) -> Tensor:
    """Return the region-weighted L1 loss (Eq. 5) per sample."""
    weights = sum(weight * (segments == region) for region, weight in enumerate(REGION_WEIGHTS))
    return (weights * (face - target).abs()).mean(dim=(1, 2, 3))


def compute_masked_l1(image: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    """Return the mean absolute error inside `mask` per sample."""
    return (mask * (image - target).abs()).mean(dim=(1, 2, 3)) / mask.mean(dim=(1, 2, 3)).clamp(min=1e-6)


def compute_adversarial_loss(fake_scores: Tensor) -> Tensor:
    """Return the generator's least-squares GAN loss (Eq. 7 and 12)."""
    return (1 - fake_scores).square().mean()


def compute_discriminator_loss(fake_scores: Tensor, real_scores: Tensor) -> Tensor:
    """Return the discriminator's unweighted least-squares GAN loss (Eq. 9 and 14)."""
    return fake_scores.square().mean() + (1 - real_scores).square().mean()


class PerceptualLoss(nn.Module):
    """The perceptual loss (Eq. 6 and 11) on the first `stage_count` stages of VGG16, held in non-persistent buffers."""

    def __init__(self, weights: str, stage_count: int) -> None:
        super().__init__()
        self.stage_ends = VGG_STAGE_ENDS[:stage_count]
        self.register_buffer("scaling", torch.tensor([IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD]), persistent=False)
        if stage_count:
            vgg = create_timm_model("vgg16.tv_in1k", weights, "generator.perceptual_weights", num_classes=0)
            convolutions = [layer for layer in vgg.get_submodule("features").children() if isinstance(layer, nn.Conv2d)]
            for layer_index, layer in enumerate(convolutions[: self.stage_ends[-1]], 1):
                for name, parameter in layer.named_parameters():
                    self.register_buffer(f"{name}{layer_index}", parameter.detach(), persistent=False)

    def forward(self, image: Tensor, target: Tensor) -> Tensor:
        with torch.no_grad():
            target_features = self._extract_features(target)
        stage_losses = map(F.l1_loss, self._extract_features(image), target_features)
        return sum(stage_losses, image.new_zeros(()))

    def _extract_features(self, image: Tensor) -> list[Tensor]:
        mean, std = self.get_buffer("scaling")[..., None, None]
        features = ((image - mean) / std).contiguous(memory_format=torch.channels_last)
        stage_outputs = []
        for layer_index in range(1, max(self.stage_ends, default=0) + 1):
            if layer_index - 1 in self.stage_ends:
                features = F.max_pool2d(features, 2)
            features = F.conv2d(
                features, self.get_buffer(f"weight{layer_index}"), self.get_buffer(f"bias{layer_index}"), padding=1
            ).relu_()
            if layer_index in self.stage_ends:
                stage_outputs.append(features)
        return stage_outputs
