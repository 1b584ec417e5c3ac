"""Two-class networks into which the attention layer is inserted."""

from dataclasses import dataclass, field
from itertools import pairwise

import timm
import torch
from timm.models import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional as F

from forgery.errors import UserError
from forgery.hub.timm_weights import create_timm_model


@dataclass(frozen=True)
class BackboneConfig:
    """The config's `backbone` section."""

    model: str  # a timm name, or "custom"
    weights: str = "random"  # or "pretrained", or a file
    depth: int | None = None  # transformers: keep only the first blocks
    readout: int = 0  # transformers: classify from this many of the last blocks; 0 keeps timm's head
    freeze: str | None = None  # a key of `points` or a submodule name; it and all upstream layers are frozen
    tune: str = "all"  # or "norms", or "adapters", which tunes the norms too
    rank: int = 4  # the rank of each adapter
    adapt_mlp: bool = False  # add adapters to the MLPs as well as to the attention layers
    points: dict[str, str | None] = field(default_factory=dict)  # placement name -> submodule name
    name: str = ""
    size: int = 224  # the input size in pretraining, in pixels
    dropout: float | None = None  # None selects timm's default, here and in the next three fields
    drop_path: float | None = None
    bn_momentum: float | None = None
    windows: list[int] | None = None  # Swin's window size per stage
    scaled_to_one: bool = False  # scale pixels to [0, 1] instead of normalising them as in pretraining
    class_count: int = 2  # task=attribution sets it from the data


def _build_conv_stack(*channels: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for in_channels, out_channels in pairwise(channels):
        convolution = nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(out_channels), nn.ReLU(True)]
    return nn.Sequential(*layers)


class CustomBackbone(nn.Module):
    """The paper's custom network (Section 5.2), which specifies no layer widths. Its map is 16×16 at 128 px."""

    def __init__(self, class_count: int = 2) -> None:
        super().__init__()
        widths = [(3, 16), (16, 32), (32, 64)]
        self.blocks = nn.ModuleList(
            nn.Sequential(_build_conv_stack(in_width, width, width, width), nn.MaxPool2d(2))
            for in_width, width in widths
        )
        self.merge = _build_conv_stack(16 + 32 + 64, 128, 128)
        self.exit = nn.Sequential(nn.MaxPool2d(2), _build_conv_stack(128, 128))
        self.fc = nn.Linear(128, class_count)

    def get_classifier(self) -> nn.Module:
        return self.fc

    def forward(self, images: Tensor) -> Tensor:
        outputs, features = [], images
        for block, pool_size in zip(self.blocks, (4, 2, 1), strict=True):
            features = block(features)
            outputs.append(F.avg_pool2d(features, pool_size))
        return self.fc(self.exit(self.merge(torch.cat(outputs, dim=1))).mean(dim=(2, 3)))


class LayerReadout(nn.Module):
    """A transformer classified from the class token and mean patch of its last blocks.

    Forgery artefacts are strongest in the intermediate blocks, which timm's head does not read.
    """

    def __init__(self, transformer: VisionTransformer, layers: int, class_count: int = 2) -> None:
        super().__init__()
        self.blocks, transformer.blocks = transformer.blocks, nn.Sequential()
        transformer.norm = transformer.fc_norm = transformer.head = nn.Identity()
        self.stem, self.layers, self.num_prefix_tokens = transformer, layers, transformer.num_prefix_tokens
        self.pretrained_cfg = transformer.pretrained_cfg
        width = transformer.embed_dim
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.joined = nn.Identity()  # an attention gate inserted here applies to all readout blocks
        feature_count = 2 * width * layers
        self.fc = nn.Sequential(nn.BatchNorm1d(feature_count, affine=False), nn.Linear(feature_count, class_count))
        for parameter in self.fc.parameters():
            nn.init.zeros_(parameter)

    def get_classifier(self) -> nn.Module:
        return self.fc

    def forward(self, images: Tensor) -> Tensor:
        return self.fc(self.pool_tokens(self.joined(torch.cat(self.compute_block_outputs(images, self.layers), dim=2))))

    def compute_block_outputs(self, images: Tensor, count: int) -> list[Tensor]:
        """Return the layer-normalised output tokens of the last `count` blocks."""
        tokens, outputs = self.stem.forward_features(images), []
        for block in self.blocks:
            tokens = block(tokens)
            outputs.append(tokens)
        normalised = [F.layer_norm(output, output.shape[-1:]) for output in outputs[-count:-1]]
        return [*normalised, self.norm(tokens)]  # a module, so that an attention gate can wrap it

    def pool_tokens(self, tokens: Tensor) -> Tensor:
        """Return the class token and mean patch token of each block. `tokens` concatenates blocks on its last axis."""
        blocks = tokens.unflatten(2, (-1, self.stem.embed_dim))
        return torch.stack([blocks[:, 0], blocks[:, self.num_prefix_tokens :].mean(dim=1)], dim=2).flatten(1)


def build_backbone(config: BackboneConfig, size: int) -> nn.Module:
    if config.model == "custom":
        return CustomBackbone(config.class_count)
    # Transformers require `img_size`, and convolutional networks reject it.
    has_fixed_size = timm.is_model(config.model) and timm.get_pretrained_cfg_value(config.model, "fixed_input_size")
    options = {
        "drop_rate": config.dropout,
        "drop_path_rate": config.drop_path,
        "img_size": size if has_fixed_size else None,
        "window_size": config.windows,
    }
    options = {name: value for name, value in options.items() if value is not None}
    try:
        model = create_timm_model(
            config.model, config.weights, "backbone.weights", num_classes=config.class_count, **options
        )
    except TypeError as error:
        raise UserError(f"backbone.model={config.model} does not accept the options {options}: {error}") from error
    for layer in model.modules():
        if config.bn_momentum and isinstance(layer, nn.BatchNorm2d):
            layer.momentum = config.bn_momentum
    for parameter in model.get_classifier().parameters():  # type: ignore[operator]
        nn.init.normal_(parameter, std=0.01)  # some timm initialisers scale with 1/classes, too large for two classes
    if config.depth is None and not config.readout:
        return model
    if not isinstance(model, VisionTransformer):
        raise UserError(
            f"backbone.depth and backbone.readout require a vision transformer, got backbone.model={config.model}"
        )
    if not config.readout <= (config.depth or len(model.blocks)) <= len(model.blocks):
        raise UserError(
            f"backbone.model={config.model} requires backbone.readout ≤ backbone.depth ≤ {len(model.blocks)}, "
            f"got readout={config.readout} and depth={config.depth}"
        )
    model.blocks = model.blocks[: config.depth]
    return LayerReadout(model, config.readout, config.class_count) if config.readout else model
