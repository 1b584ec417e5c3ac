"""Checkpoint metadata, and loading of checkpoints without executing code from them."""

import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import torch
from pydantic import BaseModel, ConfigDict, ValidationError
from safetensors import SafetensorError
from torch import Tensor

from forgery.checkpoints.migrations import migrate_metadata_from_version_1
from forgery.checkpoints.safetensors_format import SAFETENSORS_SUFFIX, load_safetensors
from forgery.errors import UserError
from forgery.faces.crop import CropConfig
from forgery.formats import FORMAT_VERSION, validate_format_version

StateDict = dict[str, Tensor]
READ_ERRORS = (
    pickle.UnpicklingError,
    SafetensorError,
    RuntimeError,
    EOFError,
    OSError,
    LookupError,
    TypeError,
    ValueError,
)


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)


class Provenance(FrozenModel):
    """A description of how a model was trained, for display in reports and predictions. Code must not parse it."""

    model: str
    method: str = ""
    started_from: str = ""
    budget: str
    trained_on: str
    blind_spots: str = ""  # the inputs on which the model is known to fail, in sentences for a non-technical reader

    def to_display_dict(self) -> dict[str, str]:
        return {name.replace("_", " "): text for name, text in self if text}


class CheckpointMetadata(FrozenModel):
    """The metadata of every checkpoint. It is stored as plain values and tensors, so that `weights_only` loads it."""

    task: str
    crop: CropConfig
    about: Provenance
    seen: Tensor  # hashes of the files and identities in the train and val splits, including the parent run's
    seen_pictures: Tensor  # (N, 32) perceptual hashes of those files
    seen_faces: Tensor | None = None  # the digests of those files whose face embeddings are cached
    step: int = 0
    lr: float | None = None

    def to_stored_dict(self) -> dict[str, Any]:
        return {"format": FORMAT_VERSION, **self.model_dump()}

    @classmethod
    def migrate_fields(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        """Convert `fields` from format `version` to the current format."""
        return migrate_metadata_from_version_1(fields) if version == 1 else fields

    @classmethod
    def load_checkpoint(cls, run: Path, task: str) -> tuple[Self, StateDict]:
        """Load the metadata and weights from `run`, a checkpoint or a run directory whose best checkpoint is used."""
        path = resolve_checkpoint_path(run)
        try:
            checkpoint = _read_checkpoint_file(path)
            fields, weights = dict(checkpoint["forgery"]), checkpoint["state_dict"]
            validate_format_version(version := fields.pop("format"), path)
            fields = cls.migrate_fields(fields, version)
        except READ_ERRORS as error:
            raise UserError(f"{path} is damaged, or is not a checkpoint of forgery ({type(error).__name__})") from error
        if fields.get("task") != task:
            raise UserError(f"{path} is a checkpoint of task={fields.get('task')}, expected task={task}")
        try:
            return cls.model_validate(fields), weights
        except ValidationError as error:
            detail = error.errors()[0]
            raise UserError(
                f"{path} is damaged: metadata field {detail['loc'][0]} is not valid ({detail['msg']})"
            ) from error


def _read_checkpoint_file(path: Path) -> Any:
    if path.suffix.lower() == SAFETENSORS_SUFFIX:
        return load_safetensors(path)
    return torch.load(path, map_location="cpu", weights_only=True)


def resolve_checkpoint_path(run: Path) -> Path:
    path = run / "checkpoints" / "best.ckpt" if run.is_dir() else run
    if path.suffix.lower() == ".onnx":
        raise UserError(f"{path} is an ONNX file, which can only predict. Pass the run that it was exported from.")
    if not path.is_file():
        raise UserError(f"{path} does not exist. Expected a run directory or a checkpoint in it.")
    return path


def select_submodule_weights(submodule: str, weights: Mapping[str, Tensor]) -> StateDict:
    prefix = f"{submodule}."
    return {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}


@contextmanager
def translate_load_errors(run: Path) -> Iterator[None]:
    """Convert errors from building a built-in network to `UserError`, since the checkpoint may have been edited."""
    try:
        yield
    except (LookupError, TypeError, RuntimeError) as error:
        raise UserError(f"{run} does not fit its network: {' '.join(str(error).split())[:300]}") from error
