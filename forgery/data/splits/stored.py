"""Storage of a run's split, keyed by content so that a resumed run keeps it even if files were renamed."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from forgery.data.cache.prepare import CropDataset
from forgery.data.listing import SPLITS
from forgery.data.splits.training_fingerprints import TrainingFingerprints
from forgery.errors import UserError
from forgery.plurals import format_count
from forgery.storage.files import write_atomically

CONTENT_COLUMNS = ["digest", "frame", "label"]
ASSIGNED_COLUMNS = ["split", "person", "group"]


def save_split(data: CropDataset, all_faces: CropDataset, path: Path) -> None:
    """Write a row for each of `all_faces` to `path`, with its split and `order` in `data`, or nulls if excluded."""
    assignments = data.manifest[["shard", "row", *ASSIGNED_COLUMNS]].assign(order=np.arange(len(data.manifest)))
    table = all_faces.manifest[["shard", "row", *CONTENT_COLUMNS, "mask_bytes"]].merge(
        assignments, "left", ["shard", "row"]
    )
    with write_atomically(path) as temporary_path:
        table.drop(columns=["shard", "row"]).to_parquet(temporary_path)


def apply_stored_split(data: CropDataset, all_faces: CropDataset, path: Path) -> CropDataset:
    """Return `data` with the split stored at `path`. Raise an error if the content of `all_faces` has changed."""
    stored = _number_duplicates(pd.read_parquet(path)).rename(columns={"mask_bytes": "stored_mask_bytes"})
    current = _number_duplicates(all_faces.manifest).drop(columns=ASSIGNED_COLUMNS, errors="ignore")
    joined = stored.merge(current, "outer", [*CONTENT_COLUMNS, "duplicate_index"], indicator=True)
    # Another release or CPU may shift a box by a thousandth of a pixel, which changes a mask's size by about 1%.
    is_mask_changed = (joined.mask_bytes - joined.stored_mask_bytes).abs() > 16 + 0.03 * joined.stored_mask_bytes
    changed_count = (joined["_merge"] == "left_only").sum() + is_mask_changed.sum()
    added_count = (joined["_merge"] == "right_only").sum()
    if changed_count or added_count:
        raise UserError(
            f"The data has changed since this run stored {path}: {format_count(changed_count, 'face')} removed or "
            f"modified, and {added_count} added. Restore the data, or start a new run, optionally with init_from."
        )
    manifest = joined.dropna(subset="order").sort_values("order")
    manifest = manifest.drop(columns=["order", "duplicate_index", "stored_mask_bytes", "_merge"])
    if "is_parent_train" in data.manifest:
        manifest["is_parent_train"] = manifest.digest.isin(data.manifest.digest[data.manifest.is_parent_train])
    return replace(data, manifest=manifest.astype({"group": int}).reset_index(drop=True))


def _number_duplicates(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(
        duplicate_index=table.sort_values("mask_bytes", kind="stable").groupby(CONTENT_COLUMNS).cumcount()
    )


def infer_split_from_fingerprints(data: CropDataset, fingerprints: TrainingFingerprints) -> CropDataset:
    """Infer the split of a format version 1 run, which stored none. Groups not in `fingerprints` are test data."""
    manifest = data.manifest
    is_seen = fingerprints.find_seen_groups(manifest)
    if not is_seen.any():  # newer libraries may render the sample differently, but its names give the same split
        return data
    splits = np.where(is_seen, np.where(manifest.split == "val", "val", "train"), "test")
    return replace(data, manifest=manifest.assign(split=pd.Categorical(splits, SPLITS)))
