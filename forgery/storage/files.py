"""Atomic file writes, directory locks and content hashes."""

import hashlib
import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from forgery.errors import UnreadableError, UserError


def get_stat_signature(path: str | Path) -> tuple[int, ...]:
    """Return the size, modification time and mode of `path`, or () if `stat` fails."""
    try:
        stat_result = os.stat(path)  # noqa: PTH116 (constructing millions of Path objects is slow)
    except OSError:
        return ()
    return stat_result.st_size, stat_result.st_mtime_ns, stat_result.st_mode


def require_file(path: str | Path) -> None:
    """Raise UnreadableError unless `path` is a regular file. Opening a FIFO or a device could block indefinitely."""
    if not Path(path).is_file():
        raise UnreadableError(f"{path}: {'is not a regular file' if Path(path).exists() else 'does not exist'}")


def compute_sha256(path: Path) -> str:
    require_file(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_content_digest(path: str | Path) -> int:
    """Return a 64-bit hash of the size and the first 4 MB of `path`, independent of its location."""
    require_file(path)
    with Path(path).open("rb") as file:
        hasher = hashlib.blake2b(file.read(1 << 22) + str(os.fstat(file.fileno()).st_size).encode(), digest_size=8)
    return int.from_bytes(hasher.digest(), signed=True)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden temporary path, which replaces `path` only if the block raises no exception."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".partial-{os.getpid()}-{threading.get_native_id()}-{path.name}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def lock_directory(directory: Path, name: str = ".lock") -> Iterator[None]:
    """Hold the file lock `name` in `directory`. Raise UserError if another process holds it."""
    from filelock import FileLock, Timeout  # imported lazily, to keep `forgery --help` fast

    try:
        lock = FileLock(directory / name).acquire(blocking=False)
    except Timeout as error:
        raise UserError(f"Another process is working in {directory} and holds the lock file {name}") from error
    with lock:
        yield


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def get_cache_directory() -> Path:
    """Return the directory that caches model files, the rendered sample and prepared crops."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("FORGERY_CACHE") or user_cache / "forgery").absolute()


def compute_stable_hash(text: str) -> int:
    """Return a 64-bit hash of `text` that, unlike `hash`, is identical across processes and releases."""
    return int.from_bytes(hashlib.blake2b(os.fsencode(text), digest_size=8).digest(), "big")
