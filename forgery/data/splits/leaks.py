"""Removal of faces that can leak across a seeded split, although names and matched real faces are grouped."""

import pandas as pd

from forgery.data.cache.prepare import CropDataset
from forgery.plurals import format_count
from forgery.result_warnings import ResultWarning

# Of one class in one split. Above it too few faces would remain, so they are kept and the leak is reported.
MAX_DROPPED_FRACTION = 0.5


def drop_leaking_rows(data: CropDataset) -> CropDataset:
    return _drop_cross_split_faces(drop_unmatchable_rows(data)) if "identity" in data.manifest else data


def drop_unmatchable_rows(data: CropDataset) -> CropDataset:
    """Drop the groups of `data` that have no matchable face. A profile could show an identity from any other split."""
    manifest = data.manifest
    is_unmatchable = manifest.is_seeded & ~manifest.is_matchable.groupby(manifest.group).transform("any")
    is_excluded = _select_droppable_rows(is_unmatchable, manifest)
    if is_excluded.any():
        data = data.add_note(
            f"Excluded {format_count(is_excluded.sum(), 'face')} that cannot be matched to an identity, such as "
            "profiles, to prevent leakage between splits. To keep them, set data.person or use a directory for "
            "each identity."
        )
    if kept_count := (is_unmatchable & ~is_excluded).sum():
        text = (
            f"Leakage is possible: {format_count(kept_count, 'face')}, such as profiles, cannot be matched to an "
            "identity. Set data.person or use a directory for each identity."
        )
        data = data.add_note(ResultWarning("leakage", text))
    return data.filter_rows(~is_excluded)


def _drop_cross_split_faces(data: CropDataset) -> CropDataset:
    """Drop faces whose identity occurs in an earlier split. Moving them would chain all identities through swaps."""
    manifest = data.manifest
    split_indices = manifest.split.cat.codes
    first_split_indices = split_indices.groupby(manifest.identity).transform("min")
    is_leaking = manifest.is_seeded & (manifest.identity >= 0) & (split_indices > first_split_indices)
    if not (is_excluded := _select_droppable_rows(is_leaking, manifest)).any():
        return data
    note = f"Excluded {format_count(is_excluded.sum(), 'val or test face')} whose identity occurs in an earlier split."
    return data.add_note(note).filter_rows(~is_excluded)


def _select_droppable_rows(is_candidate: pd.Series, manifest: pd.DataFrame) -> pd.Series:
    fractions = is_candidate.groupby([manifest.dataset, manifest.split, manifest.label], observed=True).transform(
        "mean"
    )
    return is_candidate & (fractions <= MAX_DROPPED_FRACTION)
