"""The training batch that a model's `compute_losses` receives, and the function through which it is called."""

import inspect
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from forgery.components import ComponentConfig, resolve_target
from forgery.detection.checkpoint import override_backbone
from forgery.detection.output import Output
from forgery.errors import UserError

BUILTIN_LOSS_NAMES = ("classifier", "map", "warm_up")


class Batch(NamedTuple):
    images: Tensor  # as passed to `forward`
    labels: Tensor  # (B,) int64, 1 for a fake
    masks: Tensor  # (B, H, W) float32 in [0, 1], 1 where forged; for a clip, the middle frame's
    has_mask: Tensor  # (B,) bool, False for a fake whose mask is unknown
    fake_types: Tensor  # (B,) int64 in [0, fake_type_count), 0 for a real; in evaluation, -1 if not trained on
    identities: Tensor  # (B,) int64
    datasets: Tensor  # (B,) int64
    pair_indices: Tensor  # (B,) int64, the index of the real or fake counterpart in this batch, or -1


def find_pair_indices(originals: Tensor, labels: Tensor) -> Tensor:
    """Return, for each sample, the first index with an equal value in `originals` and the other label, or -1."""
    is_pair = (originals[:, None] == originals) & (labels[:, None] != labels)
    return torch.where(is_pair.any(dim=1), is_pair.int().argmax(dim=1), -1)


def add_fake_type_count(model: ComponentConfig, fake_type_count: int) -> ComponentConfig:
    """Return `model` with the key `fake_type_count`, if its target takes it. A configured value is kept."""
    if "fake_type_count" not in inspect.signature(resolve_target(model["_target_"])).parameters:
        return model
    configured_count = model.get("fake_type_count") or fake_type_count
    if configured_count < fake_type_count:
        raise UserError(
            f"The model has fake_type_count={configured_count}, but the training data needs {fake_type_count}, "
            "real included. Select fewer types with detector.fakes_from, or train a new model with a larger count."
        )
    return model | {"fake_type_count": configured_count}


def add_class_count(model: ComponentConfig, class_count: int) -> ComponentConfig:
    """Return `model` with the key `class_count`, or else with that key in its backbone. Both default to 2."""
    parameter = inspect.signature(resolve_target(model["_target_"])).parameters.get("class_count")
    if class_count == 2:
        return {"class_count": 2} | model if parameter and parameter.default is parameter.empty else model
    return model | {"class_count": class_count} if parameter else override_backbone(model, class_count=class_count)


def call_compute_losses(model: nn.Module, output: Output, batch: Batch) -> Mapping[str, Tensor]:
    """Return the validated result of `model.compute_losses`."""
    losses = model.compute_losses(output, batch)  # type: ignore[operator]
    if not isinstance(losses, Mapping):
        raise UserError(f"compute_losses() must return a dict of scalar tensors, got {type(losses).__name__}")
    for name, loss in losses.items():
        if not isinstance(loss, Tensor) or loss.ndim:
            actual = f"shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
            raise UserError(f"compute_losses()[{name!r}] must be a scalar tensor, got {actual}")
        if name in BUILTIN_LOSS_NAMES or name in output.losses:
            used_names = ", ".join([*BUILTIN_LOSS_NAMES, *output.losses])
            raise UserError(f"compute_losses() must not return the key {name!r}. Names in use: {used_names}")
    return losses
