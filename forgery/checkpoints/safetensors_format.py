"""Checkpoints as safetensors files. The metadata is JSON in the header, and refers to its tensors by name."""

import json
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from forgery.errors import UserError

SAFETENSORS_SUFFIX = ".safetensors"
METADATA_KEY = "forgery"
TENSOR_REFERENCE_KEY = "$tensor"


def save_safetensors(checkpoint: dict[str, Any], path: Path) -> None:
    """Save the entries `forgery` and `state_dict` of `checkpoint` at `path`."""
    tensors = dict(checkpoint["state_dict"])

    def extract_tensors(value: Any, name: str) -> Any:
        if isinstance(value, Tensor):
            tensors[name] = value
            return {TENSOR_REFERENCE_KEY: name}
        if isinstance(value, dict):
            if not all(isinstance(key, str) for key in value):  # JSON would silently convert them
                raise UserError(f"A safetensors file needs string keys, but {name} has {list(value)}. Export a .ckpt.")
            return {key: extract_tensors(element, f"{name}.{key}") for key, element in value.items()}
        if isinstance(value, list | tuple):
            return [extract_tensors(element, f"{name}.{index}") for index, element in enumerate(value)]
        return value

    header = {"format": "pt", METADATA_KEY: json.dumps(extract_tensors(checkpoint[METADATA_KEY], METADATA_KEY))}
    save_file({name: tensor.contiguous().clone() for name, tensor in tensors.items()}, path, header)


def load_safetensors(path: Path) -> dict[str, Any]:
    """Load the checkpoint that `save_safetensors` saved at `path`."""
    with safe_open(path, "pt") as file:
        header, tensors = file.metadata(), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118

    def restore_tensor(value: dict[str, Any]) -> Any:
        return tensors.pop(value[TENSOR_REFERENCE_KEY]) if TENSOR_REFERENCE_KEY in value else value

    return {METADATA_KEY: json.loads(header[METADATA_KEY], object_hook=restore_tensor), "state_dict": tensors}
