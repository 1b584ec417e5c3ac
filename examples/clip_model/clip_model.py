"""A clip model that combines lower-face pixel features with lip landmark motion.

From this directory, with videos in VIDEOS/real and VIDEOS/fake:

    python -m forgery.run --config-dir conf +experiment=lip_motion data=folder data.root=VIDEOS hydra.run.dir=RUN
    forgery predict RUN clip.mp4 --out predictions --trust clip_model
"""

import torch
from torch import Tensor, nn

from forgery import Output

LIPS = slice(48, 68)


class LipMotion(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.pixels = nn.Sequential(
            nn.Conv2d(3, width, 5, stride=2),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, stride=2),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
        )
        self.lips = nn.Linear(20 * 2, width)
        self.over_time = nn.Sequential(nn.Conv1d(2 * width, width, 3, padding=1), nn.ReLU())
        self.classifier = nn.Linear(width, 1)

    def forward(self, images: Tensor, labels: Tensor | None = None, *, landmarks: Tensor) -> Output:
        """Score `images`, (batch, frames, height, width, 3), with `landmarks`, (batch, frames, 68, 2) in pixels."""
        batch, frames, height = images.shape[:3]
        lower_half = images[:, :, height // 2 :].flatten(0, 1).permute(0, 3, 1, 2) / 255 - 0.5
        pixels = self.pixels(lower_half).unflatten(0, (batch, frames))
        lips = landmarks[:, :, LIPS] / height
        motion = self.lips((lips - lips.mean(dim=1, keepdim=True)).flatten(2))
        features = self.over_time(torch.cat([pixels, motion], dim=2).transpose(1, 2)).mean(dim=2)
        return Output(self.classifier(features)[:, 0], features=features)
