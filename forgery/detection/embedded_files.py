"""Storage inside a checkpoint of the files that an external model's constructor reads, such as its initial weights."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor

from forgery.components import ComponentConfig
from forgery.errors import UserError
from forgery.storage.files import compute_sha256


def embed_files(model: ComponentConfig) -> tuple[ComponentConfig, dict[str, Tensor]]:
    """Return `model` with a placeholder for each absolute file path, and the bytes of each file by placeholder."""
    files = {}

    def embed_file(value: str) -> str:
        path = Path(value)
        if not path.is_absolute() or path.is_dir():
            return value
        if not path.is_file():
            raise UserError(f"The model's config names {path}, which is not a file. Restore it, and export again.")
        placeholder = f"embedded:{compute_sha256(path)[:16]}/{path.name}"
        files[placeholder] = torch.from_numpy(np.fromfile(path, np.uint8))
        return placeholder

    return _map_strings(model, embed_file), files


@contextmanager
def extract_files(model: ComponentConfig, files: dict[str, Tensor]) -> Iterator[ComponentConfig]:
    """Yield `model` with each placeholder in `files` replaced by the path of a temporary copy of that file."""
    with TemporaryDirectory() as directory:
        paths = {}
        for index, (placeholder, content) in enumerate(files.items()):
            paths[placeholder] = str(Path(directory, f"{index}-{Path(placeholder).name}"))
            content.numpy().tofile(paths[placeholder])
        yield _map_strings(model, lambda value: paths.get(value, value))


def _map_strings(config: Any, function: Callable[[str], str]) -> Any:
    if isinstance(config, dict):
        return {key: _map_strings(value, function) for key, value in config.items()}
    if isinstance(config, list):
        return [_map_strings(value, function) for value in config]
    return function(config) if isinstance(config, str) else config
