"""Test-only datasets and fake types."""

from dataclasses import replace

import numpy as np
import pandas as pd

from forgery.data.cache.prepare import CropDataset
from forgery.data.listing import CLASS_NAMES, SPLITS
from forgery.data.splits.assign import compute_split_groups
from forgery.data.splits.scopes import qualify_names
from forgery.data.splits.training_fingerprints import compute_content_hashes
from forgery.plurals import format_count
from forgery.result_warnings import ResultWarning


def drop_held_out_fake_types(data: CropDataset) -> CropDataset:
    manifest = data.manifest
    if not (is_excluded := manifest.is_held_out & (manifest.split != "test")).any():
        return data
    fake_types = ", ".join(manifest.kind[is_excluded].unique())
    note = f"{fake_types} is test-only by convention. To train on it, list it in `methods`."
    return data.add_note(note).filter_rows(~is_excluded)


def merge_test_only_datasets(data: CropDataset, test_only: CropDataset) -> CropDataset:
    """Add `test_only` to the test split of `data`, without the faces that overlap its train and val splits."""
    if test_only.manifest.empty:
        return data
    test_rows = test_only.manifest
    is_excluded = _find_overlapping_rows(test_rows, data.manifest)
    for dataset, rows in test_rows[is_excluded].groupby("dataset"):
        face_count = format_count(len(rows), "face")
        data = data.add_note(f"{dataset}: excluded {face_count} whose image or identity is in train or val.")
        for label in sorted(set(rows.label) - set(test_rows.label[~is_excluded & (test_rows.dataset == dataset)])):
            text = f"{dataset}: no {CLASS_NAMES[label]} face is tested, as all of them overlap train or val."
            data = data.add_note(ResultWarning("lost_files", text))
    manifest = pd.concat(
        [data.manifest.astype({"split": str}), test_rows[~is_excluded].assign(split="test")], ignore_index=True
    )
    manifest["is_seeded"] = manifest.is_seeded.eq(True)
    manifest = manifest.assign(split=pd.Categorical(manifest.split, SPLITS), group=compute_split_groups(manifest))
    return replace(data, manifest=manifest)


def _find_overlapping_rows(test_rows: pd.DataFrame, main_rows: pd.DataFrame) -> pd.Series:
    """Return a mask of the `test_rows` with a file, image or identity in the train or val split of `main_rows`.

    An official test split may share identities with its train split, as Celeb-DF's does. The identities of such a
    split in `main_rows` lose only identical files and copies of still images, and the audit reports them.
    """
    fitted_rows = main_rows[main_rows.split != "test"]
    official_names = pd.concat(qualify_names(main_rows[(main_rows.split == "test") & ~main_rows.is_seeded]))
    has_same_file = np.isin(compute_content_hashes(test_rows)[:, :3], compute_content_hashes(fitted_rows)).any(axis=1)
    is_near_duplicate = test_rows.near_duplicate_id.isin(fitted_rows.near_duplicate_id)
    has_seen_face = is_near_duplicate | has_same_file
    if "identity" in main_rows:
        has_seen_face |= test_rows.identity.isin(fitted_rows.identity[fitted_rows.identity >= 0])
    persons, donors = qualify_names(test_rows)
    seen_names = set(pd.concat([*qualify_names(fitted_rows), persons[has_seen_face]])) - set(official_names)
    is_copy = (is_near_duplicate & (test_rows.video == "")) | has_same_file
    return is_copy | persons.isin(seen_names) | donors.isin(seen_names)
