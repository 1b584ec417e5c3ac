"""Loading and saving of a trained detector's metadata and network. This module does not import Lightning."""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from forgery.checkpoints.metadata import (
    CheckpointMetadata,
    FrozenModel,
    StateDict,
    select_submodule_weights,
    translate_load_errors,
)
from forgery.checkpoints.migrations import parse_provenance_from_version_3
from forgery.checkpoints.safetensors_format import SAFETENSORS_SUFFIX, save_safetensors
from forgery.components import ComponentConfig, build_component, find_external_modules, validate_trust
from forgery.detection.attribution import Attribution
from forgery.detection.calibration import Calibration
from forgery.detection.embedded_files import embed_files, extract_files
from forgery.detection.model_path import resolve_model_path
from forgery.detection.out_of_distribution import OutOfDistribution, migrate_from_version_2
from forgery.detection.real_features import RealFeatureDistribution
from forgery.errors import UserError
from forgery.hub.timm_weights import WeightsError, get_hub_cache_directory
from forgery.storage.files import write_atomically


class AddedOutput(FrozenModel):
    """A linear output on the model's features, which `forgery adapt` has fitted to an additional fake type."""

    weight: Tensor
    bias: float
    kind: Literal["edited", "generated"] | None  # None unless the user specified it
    calibration_slope: float = 1  # multiplies both logits before their odds are added; format version 3 used 1


class DetectorMetadata(CheckpointMetadata):
    task: Literal["detector"] = "detector"
    model: ComponentConfig
    score: Literal["softmax", "map"] = "softmax"
    calibration: Calibration = Calibration()
    out_of_distribution: OutOfDistribution | None = None  # format version 1 has none
    validated_on: Tensor = torch.zeros(0, dtype=torch.int64)  # the digests of seen files that no weight was fitted to
    validated_pictures: Tensor = torch.zeros(0, 32, dtype=torch.uint8)  # the perceptual hashes that calibration added
    adapted_on: Tensor = torch.zeros(0, dtype=torch.int64)  # the digests of the files that fitted `added_outputs`
    adapted_pictures: Tensor = torch.zeros(0, 32, dtype=torch.uint8)  # the perceptual hashes of those files
    embedded_files: dict[str, Tensor] = {}  # the bytes of the files that an external `model` names, by placeholder
    backbone_checksum: str | None = None  # set if the frozen weights are omitted and loaded from the model hub
    threshold_set_on: str = "its validation data"
    real_features: RealFeatureDistribution | None = None
    added_outputs: list[AddedOutput] = []
    training_datasets: list[str] = []  # the dataset names, including those of the parent runs
    has_unknown_training_data: bool = False  # true for an external model, and for the runs that derive from it
    has_random_initial_weights: bool = False  # true if training started with backbone.weights=random
    fake_types: list[str] = []  # those of the train split, in the order of `Batch.fake_types`
    attribution: Attribution | None = None  # set by task=attribution

    @property
    def class_count(self) -> int:
        return len(self.attribution.class_names) if self.attribution else 2

    @classmethod
    def migrate_fields(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        fields = super().migrate_fields(fields, version)
        if familiarity := fields.pop("familiarity", None):
            fields["out_of_distribution"] = migrate_from_version_2(familiarity)
        if version < 4:
            fields |= parse_provenance_from_version_3(fields["about"])
        return fields


def override_backbone(model: ComponentConfig, **changes: object) -> ComponentConfig:
    """Return `model` with `changes` applied to its `backbone` section, if it has one."""
    backbone = model.get("backbone")
    return model | {"backbone": backbone | changes} if isinstance(backbone, dict) else model


def load_detector_checkpoint(run: Path, trust: Sequence[str] = ()) -> tuple[DetectorMetadata, StateDict]:
    metadata, weights = DetectorMetadata.load_checkpoint(resolve_model_path(run), "detector")
    validate_trust(metadata.model, trust, run)
    return metadata, select_submodule_weights("network", weights)


class _SkipRandomInit(TorchFunctionMode):
    """A context that replaces random weight initialisation with zeros.

    It takes half of the loading time of a large network.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in (nn.init.kaiming_uniform_, Tensor.uniform_, Tensor.normal_, Tensor.erfinv_):
            return nn.init.zeros_(args[0] if args else kwargs["tensor"])
        return func(*args, **kwargs)


def load_network(
    run: Path, trust: Sequence[str] = (), model: ComponentConfig | None = None
) -> tuple[DetectorMetadata, nn.Module]:
    """Load the metadata and network of `run`. `model` replaces the stored config, and must match the weights."""
    metadata, weights = load_detector_checkpoint(run, trust)
    model = override_backbone(model or metadata.model, weights="pretrained" if metadata.backbone_checksum else "random")
    # An error in external code keeps its traceback.
    with torch.random.fork_rng([]), ExitStack() as stack:
        if not find_external_modules(model):
            stack.enter_context(translate_load_errors(run))
            stack.enter_context(_SkipRandomInit())
        try:
            network = build_component(stack.enter_context(extract_files(model, metadata.embedded_files)), "model")
        except FileNotFoundError as error:
            raise UserError(f"{run} needs a file that its model reads, but it is missing: {error}") from error
        except WeightsError as error:  # its message gives advice that only applies to training
            raise UserError(f"{run} needs a backbone from the Hugging Face hub. {error.cause}") from error
    if metadata.backbone_checksum:
        hub_weights = {name: tensor for name, tensor in network.state_dict().items() if name not in weights}
        if compute_weights_checksum(hub_weights) != metadata.backbone_checksum:
            raise UserError(
                f"The downloaded backbone's checksum differs from the backbone_checksum of {run}. "
                f"Delete {get_hub_cache_directory(model['backbone']['model'])}, and check HF_ENDPOINT."
            )
    with translate_load_errors(run):
        network.load_state_dict(weights, strict=not metadata.backbone_checksum)
    return metadata.model_copy(update={"backbone_checksum": None}), network.eval()


def save_detector_checkpoint(metadata: DetectorMetadata, weights: StateDict, path: Path) -> None:
    checkpoint = {
        "forgery": metadata.to_stored_dict(),
        "state_dict": {f"network.{name}": tensor for name, tensor in weights.items()},
    }
    with write_atomically(path) as partial_path:
        if path.suffix.lower() == SAFETENSORS_SUFFIX:
            save_safetensors(checkpoint, partial_path)
        else:
            with partial_path.open("wb") as file:
                torch.save(checkpoint, file)


def save_compact_checkpoint(metadata: DetectorMetadata, weights: StateDict, path: Path) -> None:
    """Save a checkpoint that omits the frozen weights that are identical on the model hub."""
    if not metadata.backbone_checksum and (omitted_names := _find_hub_weight_names(metadata, weights)):
        metadata = metadata.model_copy(
            update={"backbone_checksum": compute_weights_checksum({name: weights[name] for name in omitted_names})}
        )
        weights = {name: tensor for name, tensor in weights.items() if name not in omitted_names}
    save_detector_checkpoint(metadata, {name: tensor.clone() for name, tensor in weights.items()}, path)


def export_checkpoint(run: Path, path: Path, trust: Sequence[str] = ()) -> None:
    """Save `run` at `path` as a compact checkpoint that refers to no local file."""
    metadata, weights = load_detector_checkpoint(run, trust)
    model, files = embed_files(metadata.model) if find_external_modules(metadata.model) else (metadata.model, {})
    updates = {"model": model, "embedded_files": metadata.embedded_files | files}
    save_compact_checkpoint(metadata.model_copy(update=updates), weights, path)


def _find_hub_weight_names(metadata: DetectorMetadata, weights: StateDict) -> set[str]:
    """Return the names of frozen weights that equal the hub's, except `pos_embed`, whose resizing varies by machine."""
    if "backbone" not in metadata.model or metadata.has_random_initial_weights:
        return set()
    try:
        with torch.random.fork_rng([]), extract_files(metadata.model, metadata.embedded_files) as model:
            pretrained_network = build_component(override_backbone(model, weights="pretrained"), "model")
    except WeightsError:
        return set()
    frozen = {
        name: tensor
        for name, tensor in pretrained_network.named_parameters()
        if not tensor.requires_grad and "pos_embed" not in name
    }
    return {name for name, tensor in frozen.items() if torch.equal(tensor, weights[name])}


def compute_weights_checksum(weights: StateDict) -> str:
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(weights[name].contiguous().numpy().data)
    return digest.hexdigest()
