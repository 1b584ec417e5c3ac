"""Error handling for libraries that download their weights with `torch.hub`."""

from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pickle import UnpicklingError

import torch

from forgery.errors import UserError


@contextmanager
def translate_download_errors(model_name: str, alternative: str) -> Iterator[None]:
    """Raise UserError if the weights of `model_name` cannot be loaded. `alternative` is an override to suggest."""
    try:
        yield
    # torch.hub caches a truncated download without an error, and loading it then raises one of the last three.
    except (OSError, HTTPException, RuntimeError, EOFError, UnpicklingError) as error:
        raise UserError(
            f"Could not download or load the weights of {model_name} ({type(error).__name__}: {str(error)[:200]}). "
            f"If {torch.hub.get_dir()}/checkpoints holds a truncated file, delete it. Or try {alternative}."
        ) from error
