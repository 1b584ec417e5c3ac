"""The detector's network (Fig. 3): a backbone whose features are multiplied by an attention map."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from forgery.detection.adapters import ATTENTION_SUFFIXES, MLP_SUFFIXES, LowRankLinear, add_adapters
from forgery.detection.backbones import BackboneConfig, build_backbone
from forgery.detection.output import Output
from forgery.detection.pointwise import replace_pointwise_convolutions
from forgery.errors import UserError

HeadFactory = Callable[[int, tuple[int, int]], nn.Module]  # (channels, grid) -> attention head


@dataclass(frozen=True)
class FeatureLayout:
    """The layout of a backbone's features: channels first, channels last, or a token sequence."""

    prefix_token_count: int  # class and register tokens, which have no spatial position and are not gated
    channels_last: bool
    normalise_tokens: bool = False

    def to_head_input(self, features: Tensor) -> Tensor:
        """Return `features` as (B, C, H, W), layer-normalised if `normalise_tokens` is set.

        Transformer tokens can be 50 times smaller than convolutional features, which is too small to train a map.
        """
        if self.normalise_tokens and (features.ndim == 3 or self.channels_last):
            features = nn.functional.layer_norm(features, features.shape[-1:])
        return self.to_grid(features)

    def to_grid(self, features: Tensor) -> Tensor:
        if features.ndim == 4:
            return features.permute(0, 3, 1, 2) if self.channels_last else features
        grid_size = math.isqrt(features.shape[1] - self.prefix_token_count)
        return features[:, self.prefix_token_count :].unflatten(1, (grid_size, grid_size)).permute(0, 3, 1, 2)

    def from_grid(self, attention: Tensor, features: Tensor) -> Tensor:
        if features.ndim == 4:
            return attention.permute(0, 2, 3, 1) if self.channels_last else attention
        return nn.functional.pad(attention.flatten(1), (self.prefix_token_count, 0), value=1)[..., None]


class AttentionGate(nn.Module):
    """A wrapper that gates the output of the submodule `block`, so that the backbone's `forward` is unchanged."""

    def __init__(self, block: nn.Module, head: nn.Module, layout: FeatureLayout, grid: tuple[int, int]) -> None:
        super().__init__()
        self.block, self.head, self.layout, self.grid = block, head, layout, grid
        self.call_state: dict[str, Any] = {}  # carries "labels" in and "map" out, around the backbone's call

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        features = self.block(*args, **kwargs)
        gated_features, self.call_state["map"] = self.apply_attention(features, self.call_state.pop("labels"))
        return gated_features

    def apply_attention(self, features: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return `features` multiplied by their attention map, and the map."""
        attention = self.head(self.layout.to_head_input(features), labels)
        return features * self.layout.from_grid(attention, features).to(features.dtype), attention


class Network(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(
        self,
        backbone: dict[str, Any],
        size: int,
        attention: HeadFactory | None = None,
        placement: dict[str, str | None] | None = None,
        normalise_tokens: bool = False,
    ) -> None:
        """Build the network from the config sections of the same names. `placement` defaults to the middle stage."""
        super().__init__()
        self.backbone_config, self.size = BackboneConfig(**backbone), size
        self.backbone = build_backbone(self.backbone_config, size)
        statistics = getattr(self.backbone, "pretrained_cfg", {})
        if self.backbone_config.scaled_to_one:
            statistics = {"mean": [0.0] * 3, "std": [1.0] * 3}
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(statistics.get(name, [0.5] * 3)).view(3, 1, 1))
        self._set_trainable_parameters()
        replace_pointwise_convolutions(self.backbone)
        self.gated_module_name = ""
        self.grid = (0, 0)
        if attention:
            points = self.backbone_config.points
            module_name = placement and (placement.get("module") or points.get(placement["name"] or ""))
            self._insert_attention(module_name or self._get_middle_stage(), attention, normalise_tokens)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.train()

    @property
    def gate(self) -> AttentionGate:
        gate = self.backbone.get_submodule(self.gated_module_name)
        assert isinstance(gate, AttentionGate)
        return gate

    def new_parameters(self) -> list[nn.Parameter]:
        """Return the parameters that have no pretrained weights."""
        head_parameters = list(self.gate.head.parameters()) if self.gated_module_name else []
        return [*self.backbone.get_classifier().parameters(), *head_parameters]  # type: ignore[operator]

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Output:
        """Classify (B, H, W, 3) RGB `images` in [0, 255]. Only the PCA head uses `labels`, in training."""
        if not self.gated_module_name:
            return self.classify_inputs(self.normalise_images(images))
        self.gate.call_state["labels"] = labels
        return self.classify_inputs(self.normalise_images(images))._replace(map=self.gate.call_state.pop("map"))

    def classify_inputs(self, inputs: Tensor) -> Output:
        """Return the backbone's logits for `inputs` and, in evaluation mode, its classifier's input features."""
        if self.training:
            return Output(self.backbone(inputs))
        captured: list[Tensor] = []
        classifier = self.backbone.get_classifier()  # type: ignore[operator]
        with classifier.register_forward_pre_hook(lambda _, arguments: captured.append(arguments[0])):
            return Output(self.backbone(inputs), features=captured[0].flatten(1) if captured else None)

    def normalise_images(self, images: Tensor) -> Tensor:
        """Return `images` as (B, 3, H, W), normalised with the backbone's `mean` and `std`."""
        return (images.permute(0, 3, 1, 2) - self.mean) / self.std

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d) and module.affine and not module.weight.requires_grad:
                module.eval()  # a frozen layer must not update its running statistics
        return self

    def _set_trainable_parameters(self) -> None:
        config = self.backbone_config
        if config.freeze:
            output = self._probe_module_output(config.points.get(config.freeze) or config.freeze)
            parameters = list(self.backbone.parameters())
            gradients = torch.autograd.grad(output.sum(), parameters, allow_unused=True)
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.requires_grad = gradient is None
        suffixes = ATTENTION_SUFFIXES + MLP_SUFFIXES if config.adapt_mlp else ATTENTION_SUFFIXES
        if config.tune == "adapters" and not add_adapters(self.backbone, config.rank, suffixes):
            raise UserError(
                f"backbone.tune=adapters requires trainable attention layers, but backbone.model={config.model} "
                f"with backbone.freeze={config.freeze} has none"
            )
        if config.tune == "all":
            return
        for module in self.backbone.modules():
            if not isinstance(module, nn.LayerNorm | nn.BatchNorm2d | nn.GroupNorm):
                for name, parameter in module.named_parameters(recurse=False):
                    parameter.requires_grad = isinstance(module, LowRankLinear) and name in ("down", "up")
        self.backbone.get_classifier().requires_grad_()  # type: ignore[operator]

    def _insert_attention(self, module_name: str, head_factory: HeadFactory, normalise_tokens: bool) -> None:
        prefix_token_count = getattr(self.backbone, "num_prefix_tokens", 0)
        channels_last = getattr(self.backbone, "output_fmt", "NCHW") == "NHWC"
        layout = FeatureLayout(prefix_token_count, channels_last, normalise_tokens)
        try:
            with torch.no_grad():
                _, channels, *grid = layout.to_grid(self._probe_module_output(module_name)).shape
        except (RuntimeError, AttributeError, IndexError, ValueError) as error:
            raise UserError(
                f"Submodule {module_name} outputs no feature grid. {self._format_stage_choices()}"
            ) from error
        self.gated_module_name, self.grid = module_name, (grid[0], grid[1])
        head = head_factory(channels, self.grid)
        self.backbone.set_submodule(
            module_name, AttentionGate(self.backbone.get_submodule(module_name), head, layout, self.grid)
        )

    def _list_stage_names(self) -> list[str]:
        info = getattr(self.backbone, "feature_info", [])
        names = [stage["module"] for stage in getattr(info, "info", info)]
        return names or [name for name, _ in self.backbone.named_modules() if name and name.count(".") <= 1]

    def _format_stage_choices(self) -> str:
        return f"Choices: {', '.join(self._list_stage_names())}"

    def _get_middle_stage(self) -> str:
        """Return the name of the penultimate stage, or of a transformer's middle block."""
        stages = self._list_stage_names()
        return stages[-2] if len(stages) <= 6 else stages[len(stages) // 2]

    def _probe_module_output(self, module_name: str) -> Tensor:
        if module_name not in dict(self.backbone.named_modules()):
            raise UserError(
                f"backbone.model={self.backbone_config.model} has no submodule {module_name}. "
                f"{self._format_stage_choices()}"
            )
        outputs, size = [], self.size
        module = self.backbone.get_submodule(module_name)
        with module.register_forward_hook(lambda _module, _inputs, output: outputs.append(output)):
            try:
                self.backbone.eval()(torch.zeros(1, 3, size, size))
            except (RuntimeError, AssertionError) as error:
                raise UserError(
                    f"crop.size={size} is invalid for backbone.model={self.backbone_config.model}: {error}"
                ) from error
        if len(outputs) != 1:
            raise UserError(
                f"Submodule {module_name} must run once per forward pass, but runs {len(outputs)} times. "
                f"{self._format_stage_choices()}"
            )
        return outputs[0]
