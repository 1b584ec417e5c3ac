"""Re-cropping of test files whose face was selected with ground truth. A seeded split is known only after cropping."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from forgery.data.cache.prepare import CropDataset, prepare_crops
from forgery.data.listing import Listing
from forgery.formats import FrameSampling
from forgery.protocols import Protocol

FILE_KEY_COLUMNS = ["dataset", "path"]


def recrop_test_split_blind(
    data: CropDataset,
    listings: Sequence[Listing],
    frames: int | None,
    workers: int,
    protocol: Protocol,
    sampling: FrameSampling = "time",
) -> CropDataset:
    """Re-crop test files whose face was selected by ground truth, without it. Keep row order and identity columns."""
    manifest = data.manifest
    needs_recrop = manifest.used_ground_truth & (manifest.split == "test")
    if protocol == "before_0.3" or not needs_recrop.any():
        return data
    assert data.crop_config
    files = manifest[needs_recrop].drop_duplicates(FILE_KEY_COLUMNS)
    test_listings = [_select_test_items(listing, files.path[files.dataset == listing.name]) for listing in listings]
    blind = prepare_crops(
        [listing for listing in test_listings if len(listing.items)],
        data.crop_config,
        frames,
        workers,
        protocol,
        sampling,
    )
    face_columns = blind.manifest.drop(columns=["split", "person"]).assign(
        shard=blind.manifest.shard + len(data.shards)
    )
    file_columns = files.drop(columns=face_columns.columns.difference([*FILE_KEY_COLUMNS, "near_duplicate_id"]))
    recropped = face_columns.drop(columns="near_duplicate_id").merge(file_columns, on=FILE_KEY_COLUMNS)
    original_indices = pd.Series(files.index, pd.MultiIndex.from_frame(files[FILE_KEY_COLUMNS]))
    recropped.index = pd.Index(original_indices[pd.MultiIndex.from_frame(recropped[FILE_KEY_COLUMNS])])
    merged = pd.concat([manifest[~needs_recrop], recropped]).sort_index(kind="stable").reset_index(drop=True)
    data = replace(data, manifest=merged, shards=[*data.shards, *blind.shards], skipped=data.skipped + blind.skipped)
    if blind.skipped:
        return data.add_note(
            f"Test files with no detected face when cropped without ground truth: {len(blind.skipped)}."
        )
    return data


def _select_test_items(listing: Listing, paths: pd.Series) -> Listing:
    subset = copy.copy(listing)
    subset.items = listing.items[listing.items.path.isin(paths)].assign(split="test")
    return subset
