"""The output type of detector models, and the function through which every model is called."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from forgery.errors import UserError


class Output(NamedTuple):
    logits: Tensor  # (B, 2) real, fake; or (B,), the log-odds of a fake; for attribution (B, class_count), 0 is real
    map: Tensor | None = None  # (B, 1, h, w) in [0, 1]
    losses: Mapping[str, Tensor] = MappingProxyType({})  # scalars, already weighted, that are added to the loss
    features: Tensor | None = None  # (B, D)
    kinds: Tensor | None = None  # (B, 2) the log-odds of an edited and of a generated face, each against a real one
    auxiliary: Mapping[str, Tensor] = MappingProxyType({})  # passed from `forward` to the model's `compute_losses`


def call_model(
    model: nn.Module,
    images: Tensor,
    labels: Tensor | None = None,
    extras: Mapping[str, Tensor] = MappingProxyType({}),
    class_count: int = 2,
) -> Output:
    """Call `model` and return its output with (B, `class_count`) logits. `labels` is passed in training only."""
    output = model(images, **extras) if labels is None else model(images, labels, **extras)
    if not isinstance(output, Output):
        raise UserError(f"The model's forward() must return a forgery.Output, got {type(output).__name__}")
    if output.logits.shape[1:] == (class_count,):
        return output
    if class_count > 2:
        raise UserError(
            f"task=attribution requires Output.logits of shape (batch, {class_count}), but {type(model).__name__} "
            f"returned {tuple(output.logits.shape)}. Choose model=attention, or a model that takes `class_count`."
        )
    if output.logits.shape[1:] not in ((), (1,)):
        raise UserError(f"Output.logits must have shape (batch, 2) or (batch,), got {tuple(output.logits.shape)}")
    return output._replace(logits=to_two_class_logits(output.logits.flatten()))


def to_two_class_logits(log_odds: Tensor) -> Tensor:
    return torch.stack([torch.zeros_like(log_odds), log_odds], dim=1)


def compute_fake_logit(output: Output, score: str = "softmax") -> Tensor:
    """Return (B,) fake log-odds from the classifier, or from the map's mean if `score` is "map"."""
    if score != "map":
        logits = output.logits.float()
        return (logits[:, 1] if logits.shape[1] == 2 else logits[:, 1:].logsumexp(dim=1)) - logits[:, 0]
    if output.map is None:
        raise UserError(
            "detector.score=map requires Output.map, but the model returned None. Set detector.score=softmax."
        )
    return output.map.mean(dim=(1, 2, 3)).logit(eps=1e-7)


def combine_fake_type_logits(kinds: Tensor, edit_map: Tensor | None, features: Tensor | None) -> Output:
    """Combine the (edited, generated) log-odds in `kinds` into one fake logit and one map.

    Every pixel of a generated face is forged, so its probability raises `edit_map` uniformly.
    """
    fake_logit = kinds.logsumexp(dim=1)
    generated_probability = (kinds[:, 1] - F.softplus(fake_logit)).exp().detach()[:, None, None, None]
    forgery_map = None if edit_map is None else edit_map + (1 - edit_map) * generated_probability
    return Output(to_two_class_logits(fake_logit), forgery_map, features=features, kinds=kinds)
