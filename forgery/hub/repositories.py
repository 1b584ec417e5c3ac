"""Detectors in Hugging Face repositories, which are named `hf://OWNER/NAME[@REVISION]`."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from forgery.errors import UserError

WEIGHTS_FILE_NAME = "model.safetensors"
REPOSITORY_PATTERN = r"[\w.-]+/[\w.-]+"
URI_PREFIX_PATTERN = re.compile(r"hf:[/\\]")  # `Path` collapses the double slash
URI_PATTERN = re.compile(rf"hf://?(?P<repository>{REPOSITORY_PATTERN})(?:@(?P<revision>.+))?")


def is_hub_uri(name: str | Path) -> bool:
    return bool(URI_PREFIX_PATTERN.match(os.fspath(name)))


def download_weights(uri: Path) -> Path:
    """Return the weights file of `uri` in the hub's cache, and download it if it is not current."""
    import huggingface_hub

    if not (match := URI_PATTERN.fullmatch(uri.as_posix())):
        raise UserError(f"Expected hf://OWNER/NAME or hf://OWNER/NAME@REVISION, got hf://{uri.as_posix()[4:]}")
    repository, revision = match.groups()
    with translate_hub_errors(f"download {WEIGHTS_FILE_NAME} from hf://{repository}@{revision or 'main'}"):
        return Path(huggingface_hub.hf_hub_download(repository, WEIGHTS_FILE_NAME, revision=revision))


@contextmanager
def translate_hub_errors(action: str) -> Iterator[None]:
    import httpx2

    try:
        yield
    except (OSError, ValueError, httpx2.HTTPError) as error:
        raise UserError(
            f"Could not {action} ({type(error).__name__}: {' '.join(str(error).split())[:300]}). "
            "Check the name, and run `hf auth login` to publish or to read a private repository."
        ) from error
