"""Face embeddings, cached by file content. They are biometric data, and are never written outside the cache.

They are computed from the original files, so that a split does not depend on the crop config.
"""

import secrets
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from forgery.console import track_progress
from forgery.faces.align import is_profile
from forgery.faces.crop import CropConfig
from forgery.faces.identity import EMBEDDING_SIZE, INPUT_SIZE
from forgery.faces.locate import FaceLocator
from forgery.media.files import is_video
from forgery.media.images import read_image
from forgery.media.video import read_frames
from forgery.parallel.processes import map_in_processes
from forgery.parallel.ranks import divide_workers, list_part_indices
from forgery.storage.files import get_cache_directory, write_atomically

FILES_PER_SHARD = 256
# `embedding` is zero if no face is detected. `is_matchable` is False for a profile, which matches unreliably.
EMBEDDING_DTYPE = np.dtype(
    [("digest", "i8"), ("frame", "i8"), ("is_matchable", "?"), ("embedding", "f4", EMBEDDING_SIZE)]
)


def compute_embeddings(files: pd.DataFrame, workers: int) -> np.ndarray:
    """Return an `EMBEDDING_DTYPE` row for the largest face at each `path` and `frame` of `files`.

    Rows that the cache lacks are computed and cached.
    """
    rows, part_indices = np.zeros(len(files), EMBEDDING_DTYPE), list_part_indices()
    for index in part_indices:
        is_in_part = files.digest.to_numpy() % len(part_indices) == index
        rows[is_in_part] = _compute_part(files[is_in_part], f".{index}.lock", divide_workers(workers))
    return rows


def _compute_part(files: pd.DataFrame, lock_name: str, workers: int) -> np.ndarray:
    key_columns = ["digest", "frame"]
    with FileLock(_get_embedding_directory() / lock_name):
        cached_rows = load_cached_embeddings(files.digest.to_numpy())
        missing = files[_find_row_indices(files, cached_rows) < 0].drop_duplicates(key_columns)
        chunks = [missing[start : start + FILES_PER_SHARD] for start in range(0, len(missing), FILES_PER_SHARD)]
        shards = map_in_processes(_compute_shard, chunks, workers)
        new_rows = track_progress(shards, "Matching faces", len(chunks)) if chunks else []
        rows = np.concatenate([cached_rows, *new_rows])
    return rows[_find_row_indices(files, rows)]


def load_cached_embeddings(digests: np.ndarray) -> np.ndarray:
    """Return the cached rows of the files with the content `digests`."""
    unique_digests = pd.Index(digests).unique()
    matches = [
        np.zeros(0, EMBEDDING_DTYPE),
        *(shard[unique_digests.get_indexer(shard["digest"]) >= 0] for shard in _iter_shards()),
    ]
    rows = np.concatenate(matches)
    return rows[~pd.MultiIndex.from_arrays([rows["digest"], rows["frame"]]).duplicated()]


def cache_embeddings(rows: np.ndarray) -> None:
    with write_atomically(_get_embedding_directory() / f"{secrets.token_hex(12)}.npy") as temporary_path:
        np.save(temporary_path, rows)


def _get_embedding_directory() -> Path:
    directory = get_cache_directory() / "embeddings" / "by_content"
    directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    directory.mkdir(exist_ok=True)
    return directory


def _iter_shards() -> Iterator[np.ndarray]:
    """Yield the cached shards. A corrupt shard is skipped, so that its embeddings are recomputed."""
    for path in sorted(_get_embedding_directory().glob("[!.]*.npy")):
        try:
            yield np.load(path, mmap_mode="r")
        except (OSError, ValueError, EOFError):
            continue


def _find_row_indices(files: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
    """Return the index in `rows` of each of `files`, or -1 if it is absent."""
    index = pd.MultiIndex.from_arrays([rows["digest"], rows["frame"]])
    return index.get_indexer(pd.MultiIndex.from_frame(files[["digest", "frame"]].astype(np.int64)))


def _compute_shard(files: pd.DataFrame) -> np.ndarray:
    locator, rows = FaceLocator(CropConfig(INPUT_SIZE)), np.zeros(len(files), EMBEDDING_DTYPE)
    rows["digest"], rows["frame"] = files.digest, files.frame
    for row, file in zip(rows, files.itertuples(), strict=True):
        image = next(read_frames(file.path, [file.frame])).image if is_video(file.path) else read_image(file.path)
        faces = locator.detect_faces(image)[:1]
        if embeddings := locator.compute_embeddings(image, faces):
            row["embedding"], row["is_matchable"] = embeddings[0], not is_profile(faces[0].points)
    cache_embeddings(rows)
    return rows
