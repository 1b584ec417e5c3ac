"""TALL (Xu et al., ICCV 2023): a clip's frames are tiled into one image, so that an image model can compare them."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from forgery.detection.network import Network
from forgery.detection.output import Output
from forgery.errors import UserError


class Tall(Network):
    def __init__(self, backbone: dict[str, Any], size: int, frames: int) -> None:
        """Build the backbone for a square grid of `frames` frames, each `size` pixels wide."""
        grid_size = math.isqrt(frames)
        if grid_size < 2 or grid_size**2 != frames:
            raise UserError(
                f"model=tall requires input.frames to be a square of at least 4, got {frames}. "
                "Set input=clip and input.frames=4 or 9."
            )
        super().__init__(backbone, grid_size * size)
        self.grid_size = grid_size
        patches = getattr(self.backbone, "patch_embed", None)
        if getattr(patches, "output_fmt", None) == "NHWC":  # Swin has no absolute position embedding
            self.backbone.patch_embed = FramePositionEmbedding(patches, grid_size)

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Output:
        """Classify the clips in `images`, of shape (B, T, H, W, 3)."""
        return self.classify_inputs(self.normalise_images(tile_frames(images, self.grid_size)))


def tile_frames(clips: Tensor, grid_size: int) -> Tensor:
    """Tile the frames of `clips` in row-major order into (B, `grid_size` × H, `grid_size` × W, 3) images."""
    return clips.unflatten(1, (grid_size, grid_size)).transpose(2, 3).flatten(3, 4).flatten(1, 2)


class FramePositionEmbedding(nn.Module):
    """A patch embedding that adds a learned per-frame vector to each patch."""

    def __init__(self, patches: Any, grid_size: int) -> None:
        super().__init__()
        self.patches = patches
        self.positions = nn.Parameter(0.02 * torch.randn(grid_size, 1, grid_size, 1, patches.proj.out_channels))

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.patches(images)
        grid_size = len(self.positions)
        frame_tokens = tokens.unflatten(2, (grid_size, -1)).unflatten(1, (grid_size, -1))
        return (frame_tokens + self.positions).flatten(3, 4).flatten(1, 2)
