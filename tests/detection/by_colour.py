"""A model whose score is a known function of the input's colour."""

import torch
from torch import nn

from forgery import Output


class Redness(nn.Module):
    """A model that outputs a logit that is linear in red minus blue.

    The features also include green, which the logit ignores.
    """

    def __init__(self, weights=None):
        super().__init__()
        self.layer, self.norm = nn.Linear(3, 1), nn.BatchNorm1d(3)
        self.layer.load_state_dict(torch.load(weights) if weights else create_redness_weights())

    def forward(self, images, labels=None):
        colour = self.norm(images[:, 12:-12, 12:-12].float().mean(dim=(1, 2)))
        # A matrix product with fused multiply-add would leave rounding errors in the logit of a grey image.
        return Output((colour * self.layer.weight).sum(dim=1) + self.layer.bias, features=colour)


def create_redness_weights():
    return {"weight": torch.tensor([[0.2, 0, -0.2]]), "bias": torch.tensor([-3.0])}


def tint_faces(image, red=0, green=0):
    """Add `red` and `green` to the bright pixels of `image`, which `square_faces` detects as faces."""
    return (image + (image.mean(axis=2, keepdims=True) > 128) * [red, green, 0]).clip(0, 255).astype("uint8")
