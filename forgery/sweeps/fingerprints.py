"""Fingerprints that detect whether a sweep job's data or code has changed since it ran."""

import hashlib
import importlib.util
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import forgery
from forgery.components import find_external_modules
from forgery.config.settings import Settings
from forgery.engine.listings import Listings
from forgery.hub.repositories import download_weights, is_hub_uri
from forgery.storage.files import compute_content_digest, get_cache_directory, get_stat_signature, write_text

# Every other package is hashed, so a new one is covered by default.
PRESENTATION_PACKAGES = {"cli", "comparison", "publishing", "reports", "sweeps", "viewer"}
FILE_COLUMNS = ["path", "source", "mask", "landmarks"]


def compute_data_fingerprint(settings: Settings) -> str:
    """Hash the labels, splits and file contents of `settings`. Files are reread only if a size or mtime changes."""
    listings = Listings(settings).all
    tables = [listing.items.drop(columns=["family", "is_held_out"]).to_csv(index=False) for listing in listings]
    tables += [listing.attributes.to_csv() for listing in listings if settings.detector.breakdown]
    paths = [path for listing in listings for path in listing.items[FILE_COLUMNS].to_numpy().ravel() if path]
    for run in filter(None, [settings.checkpoint, settings.init_from]):
        paths += [str(download_weights(Path(run)))] if is_hub_uri(run) else [run, f"{run}/checkpoints/best.ckpt"]
    paths += filter(None, [settings.split.file])
    cache_path = (
        get_cache_directory() / "fingerprints" / _compute_hash([*tables, *paths, *map(get_stat_signature, paths)])
    )
    if not cache_path.is_file():
        write_text(cache_path, _compute_hash([*tables, *map(_compute_digest_if_readable, paths)]))
    return cache_path.read_text()


def compute_code_fingerprint(settings: Settings) -> str:
    """Hash the package's result-affecting source files, and those of the external packages named in `settings`."""
    root = Path(forgery.__file__).parent
    files = [
        file for file in sorted(root.rglob("*.py")) if file.relative_to(root).parts[0] not in PRESENTATION_PACKAGES
    ]
    for package in sorted({module.partition(".")[0] for module in find_external_modules(settings.model_dump())}):
        if spec := importlib.util.find_spec(package):
            directories = spec.submodule_search_locations or []
            files += [file for directory in directories for file in sorted(Path(directory).rglob("*.py"))]
            files += [Path(spec.origin)] if spec.has_location and spec.origin else []
    return _compute_hash(file.read_bytes() for file in files)


def _compute_digest_if_readable(path: str) -> int | None:
    with suppress(OSError):
        return compute_content_digest(path)
    return None


def _compute_hash(values: Iterable[object]) -> str:
    digest = hashlib.blake2b(digest_size=12)
    for value in values:
        digest.update(repr(value).encode())
    return digest.hexdigest()
