"""The shipped detector's model, with one classifier for edited faces and one for fully generated faces.

Edits leave blur and blending boundaries, whereas generated faces have neither, so one classifier cannot fit both.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from forgery.detection.backbones import LayerReadout
from forgery.detection.network import HeadFactory, Network
from forgery.detection.output import Output, combine_fake_type_logits
from forgery.errors import UserError

IDENTITY_TRANSFORM = ((1, 0, 0), (0, 1, 0))


class TwoKinds(Network):
    backbone: LayerReadout
    logit_transform: Tensor

    def __init__(
        self,
        backbone: dict[str, Any],
        size: int,
        attention: HeadFactory | None,
        blocks: int = 8,
        logit_transform: Sequence[Sequence[float]] = IDENTITY_TRANSFORM,
    ) -> None:
        """Classify edits from the gated tokens, and generated faces from the ungated tokens of the last `blocks`.

        `logit_transform` is a 2×3 affine matrix that calibrates the (edited, generated) logits before they are joined.
        """
        if not backbone.get("readout") or not attention:
            raise UserError(
                "model=two_kinds requires an attention head and a transformer with backbone.readout above 0, such as "
                f"backbone=clip_base. Got backbone.readout={backbone.get('readout')} and "
                f"{'an' if attention else 'no'} attention head."
            )
        super().__init__(backbone, size, attention, {"module": "joined"})
        self.blocks = min(max(blocks, self.backbone_config.readout), len(self.backbone.blocks))
        width = 2 * self.backbone.stem.embed_dim * self.blocks
        self.generated = nn.Sequential(nn.BatchNorm1d(width, affine=False), nn.Dropout(0.3), nn.Linear(width, 1))
        for parameter in self.generated.parameters():
            nn.init.zeros_(parameter)
        self.register_buffer("logit_transform", torch.tensor(logit_transform).float(), persistent=False)

    def new_parameters(self) -> list[nn.Parameter]:
        return [*super().new_parameters(), *self.generated.parameters()]

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Output:
        block_outputs = self.backbone.compute_block_outputs(self.normalise_images(images), self.blocks)
        gated_tokens, edit_map = self.gate.apply_attention(
            torch.cat(block_outputs[-self.backbone_config.readout :], dim=2), labels
        )
        real_logit, edited_logit = self.backbone.fc(self.backbone.pool_tokens(gated_tokens)).float().unbind(1)
        features = torch.cat([self.backbone.pool_tokens(tokens) for tokens in block_outputs], dim=1)
        kinds = torch.stack([edited_logit - real_logit, self.generated(features)[:, 0].float()], dim=1)
        # An elementwise product, because autocast would run a matrix product in 16 bits.
        kinds = (kinds[:, None] * self.logit_transform[:, :2]).sum(dim=2) + self.logit_transform[:, 2]
        return combine_fake_type_logits(kinds, edit_map, features)
