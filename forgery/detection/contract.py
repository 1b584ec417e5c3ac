"""The contract of detector models, as a check that users can run on their models."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from forgery.detection.batch import Batch, call_compute_losses
from forgery.detection.output import Output, call_model
from forgery.errors import UserError
from forgery.faces.crop import CropConfig

BATCH_SIZE = 6


def check_model(
    make_model: Callable[[], nn.Module],
    size: int,
    frames: int = 1,
    extras: Sequence[Literal["landmarks"]] = (),
    frozen: bool = False,
    class_count: int = 2,
) -> None:
    """Raise an AssertionError if the model that `make_model` returns violates the contract.

    `size` is the crop size in pixels, and `frames` is the clip length. `frozen=True` skips the training checks.
    `class_count` is that of an attribution model.
    """
    model = make_model()
    inputs = create_example_inputs(CropConfig(size, frames=frames, extras=tuple(extras)), BATCH_SIZE)
    if not frozen:
        _check_training(model.train(), inputs, class_count)
    initial_state = {name: tensor.clone() for name, tensor in model.eval().state_dict().items()}
    with torch.no_grad():
        evaluate_model = partial(_call_and_validate, class_count=class_count)
        expected = evaluate_model(model, inputs)
        _require_match(expected, evaluate_model(model, inputs), "two evaluation passes over one batch differ")
        for index in range(BATCH_SIZE):
            actual = evaluate_model(model, {name: tensor[index : index + 1] for name, tensor in inputs.items()})
            _require_match(expected, actual, f"in evaluation, sample {index} depends on the rest of its batch", index)
        for name, tensor in model.state_dict().items():
            _require(torch.equal(tensor, initial_state[name]), f"evaluation modifies state_dict[{name!r}]")
        restored_model = make_model().eval()
        restored_model.load_state_dict(model.state_dict())
        actual = evaluate_model(restored_model, inputs)
        _require_match(expected, actual, "a new instance with the same state_dict returns a different output")


def create_example_inputs(crop_config: CropConfig, count: int) -> dict[str, Tensor]:
    """Return `count` random model inputs by name. Each image is tinted, because pure noise gives equal outputs."""
    generator = torch.Generator().manual_seed(0)
    shape = (count, *crop_config.image_shape)
    tints = torch.rand(count, *[1] * (len(shape) - 2), 3, generator=generator)
    inputs = {"images": (128 * (torch.rand(shape, generator=generator) + tints)).to(torch.uint8)}
    if "landmarks" in crop_config.extras:
        inputs["landmarks"] = crop_config.size * torch.rand(*shape[:-3], 68, 2, generator=generator)
    return inputs


def _check_training(model: nn.Module, inputs: dict[str, Tensor], class_count: int) -> None:
    trainable = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    _require(bool(trainable), "no parameter has requires_grad=True. For an evaluation-only model, pass frozen=True")
    labels = torch.arange(BATCH_SIZE) * 2 // BATCH_SIZE
    optimizer = torch.optim.SGD(trainable.values(), 1e-3)
    output = _call_and_validate(model, inputs, class_count, labels)
    map_loss = 0 if output.map is None else output.map.mean()
    losses = dict(output.losses)
    if hasattr(model, "compute_losses"):
        losses |= _check_compute_losses(model, output, _create_example_batch(inputs["images"], labels))
    (F.cross_entropy(output.logits, labels) + sum(losses.values()) + map_loss).backward()
    for name, parameter in trainable.items():
        _require(parameter.grad is not None, f"parameter {name} receives no gradient, which fails under DDP")
    optimizer.step()


def _create_example_batch(images: Tensor, labels: Tensor) -> Batch:
    """Return a batch of three reals and three fakes of one type. The last fake has no mask and no counterpart."""
    size = images.shape[-2]
    has_mask = torch.arange(BATCH_SIZE) < BATCH_SIZE - 1
    masks = torch.zeros(BATCH_SIZE, size, size)
    masks[(labels == 1) & has_mask, size // 4 : size // 2, size // 4 : size // 2] = 1
    return Batch(
        images=images,
        labels=labels,
        masks=masks,
        has_mask=has_mask,
        fake_types=labels,
        identities=torch.tensor([0, 1, 2, 0, 1, 3]),
        datasets=torch.zeros_like(labels),
        pair_indices=torch.tensor([3, 4, -1, 0, 1, -1]),
    )


def _check_compute_losses(model: nn.Module, output: Output, batch: Batch) -> dict[str, Tensor]:
    """Return the losses on `batch`. They must also be finite if no sample has a counterpart and no fake a mask."""
    bare_batch = batch._replace(
        masks=torch.zeros_like(batch.masks), has_mask=batch.labels == 0, pair_indices=torch.full_like(batch.labels, -1)
    )
    with _translate_user_errors():
        losses, bare_losses = (call_compute_losses(model, output, example) for example in (batch, bare_batch))
    for description, terms in [("", losses), (" on a batch without pairs or masks of fakes", bare_losses)]:
        for name, loss in terms.items():
            _require(
                bool(loss.isfinite()), f"compute_losses()[{name!r}] must be finite{description}, got {loss.item()}"
            )
    return dict(losses)


@contextmanager
def _translate_user_errors() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise AssertionError(f"The model violates the contract: {error}") from error


def _call_and_validate(
    model: nn.Module, inputs: dict[str, Tensor], class_count: int, labels: Tensor | None = None
) -> Output:
    extras = {name: tensor for name, tensor in inputs.items() if name != "images"}
    count = len(inputs["images"])
    with _translate_user_errors():
        output = call_model(model, inputs["images"], labels, extras, class_count)
    _require(len(output.logits) == count, f"Output.logits must have {count} rows, got {len(output.logits)}")
    _require(bool(output.logits.isfinite().all()), f"Output.logits must be finite, got {output.logits.tolist()}")
    if output.map is not None:
        shape = tuple(output.map.shape)
        _require(len(shape) == 4 and shape[:2] == (count, 1), f"Output.map must be ({count}, 1, h, w), got {shape}")
        low, high = output.map.min().item(), output.map.max().item()
        _require(0 <= low <= high <= 1, f"Output.map must be between 0 and 1, got values from {low} to {high}")
    if output.features is not None:
        shape = tuple(output.features.shape)
        _require(len(shape) == 2 and shape[0] == count, f"Output.features must be ({count}, D), got {shape}")
    for name, loss in output.losses.items():
        is_scalar = isinstance(loss, Tensor) and loss.ndim == 0
        _require(is_scalar, f"Output.losses[{name!r}] must be a scalar tensor, got {loss!r}")
    for name, value in output.auxiliary.items():
        _require(isinstance(value, Tensor), f"Output.auxiliary[{name!r}] must be a tensor, got {type(value).__name__}")
    return output


def _require_match(expected: Output, actual: Output, message: str, start: int = 0) -> None:
    """Require the logits and map of `actual` to match those of `expected` from row `start`."""
    rows = slice(start, start + len(actual.logits))
    for field in ("logits", "map"):
        if (values := getattr(expected, field)) is not None:
            is_close = torch.allclose(values[rows], getattr(actual, field), rtol=1e-3, atol=1e-4)
            _require(is_close, f"{message} (Output.{field})")


def _require(condition: bool, message: str) -> None:
    if not condition:  # `python -O` would remove an `assert` statement
        raise AssertionError(f"The model violates the contract: {message}")
