"""A custom method outside the package: an attention head, a feature loss, a pseudo-fake source and a callback.

From this directory:

    python -m forgery.run --config-dir conf +experiment=my_method hydra.run.dir=RUN
    forgery predict RUN photo.jpg --out predictions --trust my_method
"""

from typing import Any

import cv2
import numpy as np
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor, nn

from forgery import Output
from forgery.data.cache.shards import Crop
from forgery.data.pseudo_fakes.source import Donors
from forgery.detection.network import Network


class BottleneckHead(nn.Module):
    """The attention head that `attention=bottleneck` selects."""

    def __init__(self, channels: int, grid: tuple[int, int], hidden: int = 32) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, 1, 3, padding=1))

    def forward(self, features: Tensor, labels: Tensor | None) -> Tensor:
        return self.layers(features).sigmoid()


class CompactReals(Network):
    """The paper's network with a loss that minimises the feature variance of real faces (`model=compact_reals`)."""

    def __init__(self, compactness: float, **network: Any) -> None:
        super().__init__(**network)
        self.compactness = compactness
        self.features: list[Tensor] = []
        self.backbone.get_classifier().register_forward_pre_hook(self.keep_features)

    def keep_features(self, classifier: nn.Module, inputs: tuple[Tensor]) -> None:
        self.features.append(inputs[0])

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Output:
        output, features = super().forward(images, labels), self.features.pop()
        if labels is None:
            return output
        variance = features[labels == 0].var(dim=0, correction=0).mean()
        return output._replace(losses={"compactness": self.compactness * variance})


class BorrowedPatch:
    """A source that copies a disc of a donor face, centred on a random landmark of `face` (`pseudo_fakes=patches`)."""

    def __init__(self, radius: float) -> None:
        self.radius = radius

    def __call__(self, face: Crop, donors: Donors, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, str]:
        donor, centre = donors[rng.integers(len(donors))], rng.choice(face.landmarks[17:]).astype(int)
        mask = cv2.circle(
            np.zeros(face.image.shape[:2], np.float32), centre, round(self.radius * len(face.image)), 1, -1
        )
        return cv2.blendLinear(donor.image, face.image, mask, 1 - mask), mask, "patch"


class LogWeightNorm(Callback):
    """The callback that `callbacks=weight_norm` selects."""

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        module.log("val/weight_norm", nn.utils.get_total_norm(module.parameters()), sync_dist=True)
