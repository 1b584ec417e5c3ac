"""The CPU scorer for the shipped detector. It runs from a cached ONNX copy, so it starts without importing torch."""

import hashlib
import logging
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from filelock import FileLock

from forgery.detection.model_path import PRETRAINED_PATH
from forgery.environment import set_library_environment
from forgery.formats import FORMAT_VERSION
from forgery.inference.onnx_scorer import OnnxScorer
from forgery.inference.scorer import Scorer, Scores
from forgery.storage.files import compute_sha256, get_cache_directory, write_text

logger = logging.getLogger(__name__)
CHECKSUM_SUFFIX = ".xxh3"


class ShippedScorer:
    def __init__(self) -> None:
        self._scorer: Scorer = _load_cached_copy()
        self.metadata = self._scorer.metadata
        self.batch_size = self._scorer.batch_size

    def __call__(self, inputs: dict[str, np.ndarray]) -> Scores:
        return self._scorer(inputs)

    @cached_property
    @set_library_environment()
    def network(self) -> Any:
        """Return the PyTorch module.

        Once accessed, it replaces the ONNX copy, so that the caller's hooks take effect.
        """
        from forgery.inference.torch_scorer import TorchScorer

        self._scorer = torch_scorer = TorchScorer.load(PRETRAINED_PATH, "cpu")
        return torch_scorer.network


def _load_cached_copy() -> OnnxScorer:
    """Load the ONNX copy for these weights and this format version, exporting it if it is missing or corrupt."""
    model_directory = get_cache_directory() / "models"
    path = model_directory / f"pretrained-{FORMAT_VERSION}-{compute_sha256(PRETRAINED_PATH)[:16]}.onnx"
    if not _is_intact(path):
        model_directory.mkdir(parents=True, exist_ok=True)
        with FileLock(model_directory / ".pretrained.lock"):
            if not _is_intact(path):  # another process may have exported it before the lock was acquired
                _export_copy(path)
    return OnnxScorer(path, "cpu")


def _is_intact(path: Path) -> bool:
    try:
        return path.with_suffix(CHECKSUM_SUFFIX).read_bytes() == _compute_checksum(path).encode()
    except FileNotFoundError:
        return False


def _compute_checksum(path: Path) -> str:
    """Return the XXH3 hash of `path`. Every start-up hashes the whole file, for which SHA-256 is too slow."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[arg-type, unused-ignore]


def _export_copy(path: Path) -> None:
    # The warning level makes this visible in Python programs that configure no log handler.
    logger.warning("Exporting the shipped detector to %s. This happens once, and takes about 20 seconds.", path)
    from forgery.inference.export import export_onnx

    export_onnx(PRETRAINED_PATH, path, raw=True)
    write_text(path.with_suffix(CHECKSUM_SUFFIX), _compute_checksum(path))
