"""VFRN (Fig. 4), ABM (Fig. 5), the blending network and the discriminator. Images are (B, C, H, W) in [0, 1]."""

from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from forgery.generation.blocks import (
    AdaIn,
    Csn,
    GuidedBlock,
    Psn,
    append_sinusoids,
    build_conv_block,
    concat_and_centre,
    init_zeros,
    resize_like,
)

Inputs = dict[str, Tensor]
NORMS: dict[str, Any] = {"psn": Psn, "adain": AdaIn, "instance_adain": partial(AdaIn, per_channel=True)}
MIN_BOTTLENECK = 4


class CoarseGenerator(nn.Module):
    """A network that encodes the source to a grid, and decodes it conditioned on the guide.

    The input is halved until the grid's side is below 2 × `bottleneck`. Each further halving that `MIN_BOTTLENECK`
    would add is replaced by a dilated block, so that the receptive field still spans the face.
    With `corrects_warp`, the input includes a warped source aligned with the guide, and skip connections are used.
    """

    def __init__(
        self,
        in_channels: int,
        width: int,
        size: int,
        bottleneck: int,
        build_norm: "partial[nn.Module]",
        corrects_warp: bool,
    ) -> None:
        super().__init__()
        self.corrects_warp = corrects_warp
        widths = [width * min(2**level, 8) for level in range(max((size // bottleneck).bit_length(), 1))]
        self.encoder = nn.Sequential(
            build_conv_block(in_channels, width),
            *(build_conv_block(in_width, out_width, 2) for in_width, out_width in pairwise(widths)),
        )
        self.summary = nn.Conv2d(widths[-1], widths[-1], 1)
        self.dilated_blocks = nn.ModuleList(
            GuidedBlock(widths[-1], widths[-1], build_norm, dilation=2**level)
            for level in reversed(range((size // MIN_BOTTLENECK).bit_length() - len(widths)))
        )
        self.blocks = nn.ModuleList(
            GuidedBlock(in_width, out_width, build_norm) for in_width, out_width in pairwise(widths[::-1])
        )
        self.output = init_zeros(nn.Conv2d(width, 4, 3, padding=1))

    def forward(self, source: Tensor, guide: Tensor) -> Tensor:
        """Return (B, 4, H, W): RGB and the gate of the warped source."""
        features, skips = source, []
        for layer in self.encoder:
            skips.append(features := layer(features))
        # The source and target poses differ, so add global context to every cell.
        features = features + self.summary(features.mean(dim=(2, 3), keepdim=True))
        for block in self.dilated_blocks:
            features = block(features, guide)
        for level, (block, skip) in enumerate(zip(self.blocks, skips[-2::-1], strict=True)):
            level_size = source.shape[-1] >> (len(self.blocks) - 1 - level)
            features = block(F.interpolate(features, (level_size, level_size), mode="bilinear"), guide)
            if self.corrects_warp:
                features = features + skip[..., :level_size, :level_size]
        return self.output(F.leaky_relu(features, 0.2))


class DetailBranch(nn.Module):
    def __init__(self, in_channels: int, width: int, build_norm: "partial[nn.Module]", corrects_warp: bool) -> None:
        super().__init__()
        self.extractor = nn.Sequential(build_conv_block(in_channels, width), build_conv_block(width, 2 * width, 2))
        self.block = GuidedBlock(2 * width, 2 * width, build_norm)
        self.coarse_encoder = build_conv_block(3, width)
        self.merge = build_conv_block(3 * width, 2 * width)
        self.output = init_zeros(nn.ConvTranspose2d(2 * width, 4, *(3, 2, 0) if corrects_warp else (4, 2, 1)))
        # 2×2 averaging removes the chequerboard artefact that adversarial training would produce.
        self.smoothing = nn.AvgPool2d(2, 1) if corrects_warp else nn.Identity()

    def forward(self, source: Tensor, guide: Tensor, coarse: Tensor) -> Tensor:
        details = self.block(self.extractor(source), guide)
        return self.smoothing(
            self.output(self.merge(torch.cat([details, self.coarse_encoder(concat_and_centre(coarse))], dim=1)))
        )


class Vfrn(nn.Module):
    """A network that generates the source's face in the guide's shape, pose and expression.

    With `warp`, which is not in the paper, the source warped along the mesh is a further input. With `corrects_warp`,
    the network predicts a correction to that image and need not learn face synthesis, which requires thousands of
    identities. Otherwise that image only conditions the normalisation layers, and a gate mixes it into the output.
    """

    def __init__(
        self,
        width: int,
        size: int,
        bottleneck: int,
        norm: str,
        coarse_to_fine: bool,
        warp: bool,
        corrects_warp: bool,
        guidance: str,
        guide_octaves: int,
    ) -> None:
        super().__init__()
        self.warp, self.guidance, self.corrects_warp = warp, guidance, corrects_warp
        self.guide_octaves = guide_octaves
        sinusoid_channels, warp_channels = 6 * guide_octaves, 4 if warp else 0
        build_norm = partial(NORMS[norm], guide_channels=3 + warp_channels + sinusoid_channels)
        # The source and its guide, and with `corrects_warp` the target's guide and the warped source.
        in_channels = 6 + (3 + warp_channels if corrects_warp else 0) + sinusoid_channels
        self.coarse_size = size // 2 if coarse_to_fine else size
        self.coarse = CoarseGenerator(in_channels, width, self.coarse_size, bottleneck, build_norm, corrects_warp)
        self.detail = DetailBranch(in_channels, width, build_norm, corrects_warp) if coarse_to_fine else None

    def forward(self, inputs: Inputs) -> Tensor:
        if self.detail is None:
            return self.generate_coarse_face(inputs) * inputs["mask"]
        with torch.no_grad():  # stage two trains on a frozen coarse generator
            coarse = self.generate_coarse_face(inputs)
        colour, gate = self.detail(*self._build_source_and_guide(inputs), coarse).split([3, 1], dim=1)
        face = resize_like(coarse, colour) + colour
        if self.warp:
            warped = inputs["warped"][:, :3]
            face = face + (gate + 1).sigmoid() * (warped - resize_like(resize_like(warped, coarse), warped))
        return face * inputs["mask"]

    def generate_coarse_face(self, inputs: Inputs) -> Tensor:
        source, guide = self._build_source_and_guide(inputs)
        output = self.coarse(F.adaptive_avg_pool2d(source, self.coarse_size), guide)
        colour, gate = output.float().split([3, 1], dim=1)
        mask = resize_like(inputs["mask"], output)
        if not self.warp:
            return (colour + 0.5) * mask
        warped = resize_like(inputs["warped"][:, :3], output)
        if self.corrects_warp:
            return warped * (1 + gate / 2) + colour * mask
        return torch.lerp((colour + 0.5) * mask, warped, (gate + 2).sigmoid())

    def _build_source_and_guide(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        guides = [inputs["guide"], inputs["warped"]] if self.warp else [inputs["guide"]]
        sources = [inputs["source"], *guides] if self.corrects_warp else [inputs["source"]]
        return (
            append_sinusoids(concat_and_centre(*sources), inputs["source"][:, 3:], self.guide_octaves),
            append_sinusoids(concat_and_centre(*guides), inputs["guide"], self.guide_octaves),
        )


class Abm(nn.Module):
    """A network that matches the mean skin colour, then applies smooth gain and offset maps.

    These maps cannot alter facial features.
    """

    def __init__(self, width: int, gamma: str) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            build_conv_block(3, width, 2),
            build_conv_block(width, 2 * width, 2),
            build_conv_block(2 * width, 4 * width, 2),
        )
        self.blocks = nn.ModuleList(GuidedBlock(4 * width, 4 * width, partial(Csn, gamma=gamma)) for _ in range(2))
        self.output = init_zeros(nn.Conv2d(4 * width, 6, 3, padding=1))

    def forward(self, inputs: Inputs) -> Tensor:
        def compute_skin_colour(image: Tensor) -> Tensor:
            colour_sum = (image * inputs["skin"]).sum(dim=(2, 3), keepdim=True)
            return (colour_sum / inputs["skin"].sum(dim=(2, 3), keepdim=True).clamp(min=1)).clamp(0.02, 0.98)

        # Apply half of the change as a gamma curve, since a gain alone clips highlights when lightening a dark face.
        target_colour = compute_skin_colour(inputs["colours"])
        face = inputs["face"] ** (target_colour.log() / compute_skin_colour(inputs["face"]).log()).sqrt()
        face = face * target_colour / compute_skin_colour(face)
        features = self.encoder(concat_and_centre(face))
        guide = concat_and_centre(inputs["guide"], inputs["colours"])
        for block in self.blocks:
            features = block(features, guide)
        gain, offset = resize_like(self.output(features), face).chunk(2, dim=1)
        return (face * (0.3 * gain).exp() + 0.05 * offset) * inputs["mask"]


class Blender(nn.Module):
    """A U-Net that generates the full crop from the source's background and the reenacted face."""

    def __init__(self, width: int, warp: bool) -> None:
        super().__init__()
        self.warp = warp  # whether the background is warped to the reenacted face's outline
        widths = [width, 2 * width, 4 * width, 4 * width, 4 * width]
        self.first = build_conv_block(8, width)
        self.down = nn.ModuleList(
            nn.Sequential(build_conv_block(in_width, out_width, 2), build_conv_block(out_width, out_width))
            for in_width, out_width in pairwise(widths)
        )
        self.up = nn.ModuleList(
            build_conv_block(in_width + out_width, out_width) for in_width, out_width in pairwise(widths[::-1])
        )
        self.output = init_zeros(nn.Conv2d(width, 4, 3, padding=1))

    def forward(self, inputs: Inputs) -> Tensor:
        background, face, mask = inputs["background"], inputs["face"], inputs["mask"]
        skips = [self.first(concat_and_centre(background, inputs["hole"], face, mask))]
        for layer in self.down:
            skips.append(layer(skips[-1]))
        features = skips.pop()
        for layer in self.up:
            skip = skips.pop()
            features = layer(torch.cat([resize_like(features, skip), skip], dim=1))
        colour, gate = self.output(features).split([3, 1], dim=1)
        face_weight = mask * (gate + 3).sigmoid()
        return background * (1 - face_weight) + face * face_weight + colour


class Discriminator(nn.Module):
    """A patch discriminator conditioned on the guide."""

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = [6, width, 2 * width, 4 * width]
        self.layers = nn.Sequential(
            *(build_conv_block(in_width, out_width, 2) for in_width, out_width in pairwise(widths)),
            nn.Conv2d(widths[-1], 1, 3, padding=1),
        )

    def forward(self, guide: Tensor, image: Tensor) -> Tensor:
        return self.layers(concat_and_centre(guide, image)).float()


NETWORKS = {"vfrn": Vfrn, "abm": Abm, "blender": Blender}
