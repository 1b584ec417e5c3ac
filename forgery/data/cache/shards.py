"""The crop cache's shards: Arrow files, written atomically and named by a hash of their inputs."""

import json
import zlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from forgery.formats import DATA_FORMAT_VERSION, validate_format_version
from forgery.media.images import from_png
from forgery.storage.files import write_atomically

SCHEMA = pa.schema(
    {
        "item": pa.int32(),  # index among the shard's listed files
        "frame": pa.int32(),
        "digest": pa.int64(),
        "encoding": pa.string(),
        "quantiser": pa.float32(),
        "width": pa.int32(),
        "height": pa.int32(),
        "fingerprint": pa.binary(32),
        "corners": pa.binary(256),
        "landmarks": pa.binary(),  # 68 float32 points per frame
        "image": pa.large_binary(),  # PNG for both classes; a clip's frames are stacked vertically
        "mask": pa.large_binary(),
    }
)
DECODER_VERSION = 3  # incremented when a decoding change alters the crops of some files
INDEX_COLUMNS = SCHEMA.names[:8]


class Crop(NamedTuple):
    """The crop of one frame. For a clip, each field has a leading time axis."""

    image: np.ndarray
    mask: np.ndarray | None  # uint8, 255 where forged
    landmarks: np.ndarray

    def split_frames(self) -> list["Crop"]:
        if self.image.ndim == 3:
            return [self]
        masks = [None] * len(self.image) if self.mask is None else self.mask
        return list(map(Crop, self.image, masks, self.landmarks))


def write_shard(path: Path, rows: list[dict[str, Any]], skipped: dict[str, Any]) -> None:
    table = pa.Table.from_pylist(rows, SCHEMA)
    schema = SCHEMA.with_metadata(
        {
            "checksum": _compute_checksum(table),
            "format": str(DATA_FORMAT_VERSION),
            "reading": str(DECODER_VERSION),
            "skipped": json.dumps(skipped),
        }
    )
    with write_atomically(path) as temporary_path, pa.ipc.new_file(str(temporary_path), schema) as writer:
        writer.write_table(table.cast(schema))


def open_shard(path: Path) -> pa.Table:
    """Memory-map the shard at `path` and validate its format version."""
    table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
    validate_format_version(int(table.schema.metadata[b"format"]), path, DATA_FORMAT_VERSION)
    return table


def read_decoder_version(path: Path) -> int | None:
    """Return the decoder version of the shard at `path`, or None if it is absent, truncated or corrupt."""
    try:
        table = open_shard(path)
        table.validate(full=True)
        if not _has_intact_images(table):
            return None
        is_complete = table.schema.names == SCHEMA.names and "files" in json.loads(table.schema.metadata[b"skipped"])
    except (OSError, pa.ArrowException, LookupError, TypeError, ValueError):
        return None
    return int(table.schema.metadata.get(b"reading", 1)) if is_complete else None


def _compute_checksum(table: pa.Table) -> str:
    checksum = 0
    for column in ("landmarks", "image", "mask"):
        for cell in table[column].drop_null():
            checksum = zlib.crc32(cell.as_buffer(), checksum)
    return str(checksum)


def _has_intact_images(table: pa.Table) -> bool:
    if stored_checksum := table.schema.metadata.get(b"checksum"):
        return bool(stored_checksum.decode() == _compute_checksum(table))
    encoded_images = (cell.as_py() for column in ("image", "mask") for cell in table[column].drop_null())
    return all(from_png(encoded) is not None for encoded in encoded_images)


def read_index(path: Path) -> tuple[pa.Table, dict[str, Any]]:
    """Return the `INDEX_COLUMNS` of the shard at `path`, copied out of the memory map, and its skip metadata."""
    table = open_shard(path)
    rows = pa.array(np.arange(len(table), dtype=np.int32))
    index = table.select(INDEX_COLUMNS).take(rows).append_column("row", rows)
    index = index.append_column("has_mask", table["mask"].is_valid())
    index = index.append_column("mask_bytes", pc.binary_length(table["mask"]).fill_null(0))  # changes with the mask
    return index.replace_schema_metadata(), json.loads(table.schema.metadata[b"skipped"])


_open_shard_cached = lru_cache(maxsize=8192)(open_shard)  # 10 kB per entry, and no open file handle


class CropReader:
    """Random access to a manifest's crops. It holds only flat arrays, which forked workers share."""

    def __init__(self, manifest: pd.DataFrame, shards: Sequence[Path]) -> None:
        self.shards = shards
        self.locations = manifest[["shard", "row"]].to_numpy(np.int32)

    def __len__(self) -> int:
        return len(self.locations)

    def __getitem__(self, index: int) -> Crop:
        """Return the crop at `index`, or its middle frame if it is a clip."""
        frames = self.read_clip(index).split_frames()
        return frames[len(frames) // 2]

    def read_clip(self, index: int) -> Crop:
        """Return the crop at `index`, with all frames if it is a clip."""
        image, mask = from_png(self._read_cell(index, "image")), self._read_cell(index, "mask")
        landmarks, size = self._read_clip_landmarks(index), image.shape[1]
        shape = (len(landmarks), size, size) if len(landmarks) > 1 else (size, size)
        mask = None if mask is None else from_png(mask).reshape(shape)
        return Crop(image.reshape(*shape, 3), mask, landmarks.reshape(*shape[:-2], 68, 2))

    def read_landmarks(self, index: int) -> np.ndarray:
        points = self._read_clip_landmarks(index)
        return points[len(points) // 2]

    def _read_clip_landmarks(self, index: int) -> np.ndarray:
        return np.frombuffer(self._read_cell(index, "landmarks"), np.float32).reshape(-1, 68, 2).astype(float)

    def find_nearest_pose(self, index: int, candidates: Sequence[int]) -> int:
        target_landmarks = self.read_landmarks(index)
        return min(candidates, key=lambda candidate: np.abs(self.read_landmarks(candidate) - target_landmarks).sum())

    def read_corners(self, index: int) -> np.ndarray:
        """Return (4, 8, 8) greyscale patches from the corners of the uncropped frame at `index`."""
        return np.frombuffer(self._read_cell(index, "corners"), np.uint8).reshape(4, 8, 8)

    def _read_cell(self, index: int, column: str) -> Any:
        shard, row = self.locations[index]
        return _open_shard_cached(self.shards[shard])[column][row].as_py()
