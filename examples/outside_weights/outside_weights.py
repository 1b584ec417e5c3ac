"""A wrapper for another paper's released weights. Here they are a torchvision ResNet-18 with one logit.

From this directory:

    python -m forgery.run --config-dir conf +experiment=theirs model.weights=THEIRS.pth data=folder data.root=DIR \\
        hydra.run.dir=RUN
    forgery calibrate RUN REAL_FACES --out CALIBRATED --trust outside_weights
"""

import torch
from torch import Tensor, nn
from torchvision.models import resnet18
from torchvision.transforms import Normalize

from forgery import Output


class Theirs(nn.Module):
    def __init__(self, weights: str) -> None:
        super().__init__()
        self.normalise = Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])  # as its authors trained it
        self.network = resnet18(num_classes=1)
        self.network.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Output:
        """Return the logit of the fake class. Negate it if the wrapped network predicts the real class."""
        return Output(self.network(self.normalise(images.permute(0, 3, 1, 2) / 255))[:, 0])
