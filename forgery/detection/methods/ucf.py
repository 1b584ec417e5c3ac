"""UCF (Yan et al., ICCV 2023): content, type-specific and common forgery features.

Only the common features determine the score.
"""

import copy
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from forgery.detection.batch import Batch
from forgery.detection.multi_head import MultiHeadNetwork, build_conv_block, to_signed_pixels
from forgery.detection.output import Output


class Ucf(MultiHeadNetwork):
    def __init__(
        self,
        backbone: dict[str, Any],
        size: int,
        fake_type_count: int,
        width: int = 512,
        fake_type: float = 0.1,
        reconstruction: float = 0.3,
        contrastive: float = 0.05,
        margin: float = 3,
    ) -> None:
        super().__init__(backbone, size)
        self.fake_type, self.reconstruction = fake_type, reconstruction
        self.contrastive, self.margin = contrastive, margin
        channels = self.probe_feature_shapes(lambda inputs: [_extract_features(self.backbone, inputs)])[0][0]
        self.content_backbone = copy.deepcopy(self.backbone)
        self.forgery_projection, self.content_projection = (build_conv_block(channels, width) for _ in range(2))
        self.common_branch, self.specific_branch = (_build_branch(width) for _ in range(2))
        self.classifier, self.fake_type_classifier = (
            nn.Sequential(nn.Linear(width // 2, width), nn.LeakyReLU(), nn.Linear(width, class_count))
            for class_count in (2, fake_type_count)
        )
        self.decoder = ConditionalDecoder(width, size)

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Output:
        inputs = self.normalise_images(images)
        fingerprint = self.forgery_projection(_extract_features(self.backbone, inputs))
        common = self.common_branch(fingerprint)
        features = common.mean(dim=(2, 3))
        output = Output(self.classifier(features), features=features)
        if not self.training:
            return output
        content = self.content_projection(_extract_features(self.content_backbone, inputs))
        auxiliary = {"content": content, "common": common, "specific": self.specific_branch(fingerprint)}
        return output._replace(auxiliary=auxiliary)

    def compute_losses(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        content, common, specific = (output.auxiliary[name] for name in ("content", "common", "specific"))
        fingerprint = torch.cat([specific, common], dim=1)
        random_partners = sample_partners(batch.labels[:, None] != batch.labels)
        partners = torch.where(batch.pair_indices >= 0, batch.pair_indices, random_partners)
        self_error, cross_error = (
            F.l1_loss(self.decoder(content, condition).float(), to_signed_pixels(batch.images))
            for condition in (fingerprint, fingerprint[partners])
        )
        specific_features = specific.mean(dim=(2, 3))
        common_loss = compute_triplet_loss(common.mean(dim=(2, 3)), batch.labels, self.margin)
        specific_loss = compute_triplet_loss(specific_features, batch.fake_types, self.margin)
        fake_type_logits = self.fake_type_classifier(specific_features).float()
        # The paper sums over the real and the fake of a pair, which doubles these means.
        return {
            "fake_type": self.fake_type * F.cross_entropy(fake_type_logits, batch.fake_types),
            "reconstruction": 2 * self.reconstruction * (self_error + cross_error),
            "contrastive": 2 * self.contrastive * (common_loss + specific_loss),
        }


def sample_partners(is_candidate: Tensor) -> Tensor:
    """Return a random index from each row of the (B, B) mask `is_candidate`, or the row's index if it is empty."""
    priorities = (1 + torch.rand(is_candidate.shape, device=is_candidate.device)) * is_candidate
    return torch.maximum(priorities, torch.eye(len(is_candidate), device=is_candidate.device) / 2).argmax(dim=1)


def compute_triplet_loss(features: Tensor, classes: Tensor, margin: float) -> Tensor:
    """Return the triplet loss with one random positive and one random negative for each row of `features`."""
    features, is_same_class = features.float(), classes[:, None] == classes
    is_other_sample = ~torch.eye(len(classes), dtype=torch.bool, device=classes.device)
    positives, negatives = sample_partners(is_same_class & is_other_sample), sample_partners(~is_same_class)
    return F.triplet_margin_loss(features, features[positives], features[negatives], margin)


class ConditionalDecoder(nn.Module):
    """A decoder of content features, whose channel statistics are set by a fingerprint at each scale (AdaIN)."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True),
                nn.Dropout(0.3),
                nn.Conv2d(in_channels, out_channels, 3, padding=1),
                nn.ReLU(),
                nn.Conv2d(out_channels, out_channels, 3, padding=1),
                nn.ReLU(),
            )
            for in_channels, out_channels in pairwise(width // 2**level for level in range(4))
        )
        self.to_pixels = nn.Conv2d(width // 8, 3, 1)

    def forward(self, content: Tensor, fingerprint: Tensor) -> Tensor:
        for block in self.blocks:
            content = block(_transfer_statistics(fingerprint.float(), content.float()))
            if block is not self.blocks[-1]:
                fingerprint = block(fingerprint)
        return F.interpolate(self.to_pixels(content), self.size, mode="bilinear", align_corners=True).tanh()


def _transfer_statistics(source: Tensor, target: Tensor) -> Tensor:
    source_variance, source_mean = torch.var_mean(source, dim=(2, 3), correction=0, keepdim=True)
    target_variance, target_mean = torch.var_mean(target, dim=(2, 3), correction=0, keepdim=True)
    return (target - target_mean) * ((source_variance + 1e-5) / (target_variance + 1e-5)).sqrt() + source_mean


def _extract_features(backbone: Any, inputs: Tensor) -> Tensor:
    return backbone.forward_features(inputs)


def _build_branch(width: int) -> nn.Sequential:
    half = width // 2
    return nn.Sequential(
        nn.Conv2d(width, half, 1), nn.LeakyReLU(), nn.Conv2d(half, half, 1), nn.LeakyReLU(), nn.Conv2d(half, half, 1)
    )
