"""Deterministic splits that keep an identity, its fakes and near-duplicate images together."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from forgery.data.cache.prepare import CropDataset
from forgery.data.listing import SPLITS
from forgery.data.splits.duplicates import label_connected_components
from forgery.data.splits.scopes import qualify_names
from forgery.storage.files import compute_stable_hash

UNASSIGNED = -1
TRAIN, VAL, TEST = range(3)  # indices into SPLITS


@dataclass(frozen=True)
class SplitConfig:
    seed: int = 0
    val: float = 0.1
    test: float = 0.2


def compute_split_groups(manifest: pd.DataFrame) -> np.ndarray:
    """Return each row's group id. Rows are linked by person, donor, near-duplicate image or matched real face."""
    codes, names = pd.factorize(pd.concat(qualify_names(manifest)))
    name_nodes, donor_nodes = codes.reshape(2, -1)
    duplicate_nodes = len(names) + manifest.near_duplicate_id.to_numpy()
    identities = manifest.get("identity", pd.Series(-1, manifest.index)).to_numpy()
    face_nodes = np.where((identities >= 0) & (manifest.label == 0), duplicate_nodes.max() + 1 + identities, name_nodes)
    edges = np.c_[[name_nodes, donor_nodes], [name_nodes, duplicate_nodes], [name_nodes, face_nodes]]
    return label_connected_components(edges, edges.max() + 1)[name_nodes]


def assign_splits(data: CropDataset, config: SplitConfig) -> CropDataset:
    """Keep the predefined splits of `data`, and assign the remaining rows by the seed and fractions in `config`."""
    manifest = data.manifest.assign(group=compute_split_groups(data.manifest))
    hashes = _compute_group_hashes(manifest, config.seed)
    predefined = manifest.split.map({"": UNASSIGNED, "train": TRAIN, "val": VAL, "test": TEST}).to_numpy()
    inherited = pd.Series(predefined).groupby(manifest.group).transform("max").to_numpy()
    seeded = np.digitize(hashes, [1 - config.val - config.test, 1 - config.test])
    splits = np.where(predefined != UNASSIGNED, predefined, np.where(inherited != UNASSIGNED, inherited, seeded))
    is_movable = inherited == UNASSIGNED

    notes = list(data.notes)
    groups, labels = manifest.group.to_numpy(), manifest.label.to_numpy()
    for dataset, rows in manifest.groupby("dataset").indices.items():
        for split, is_selected in [(TEST, hashes[rows] >= 1 - config.test), (VAL, hashes[rows] < config.val)]:
            if (predefined[rows] == TRAIN).any() and not (predefined[rows] == split).any():
                notes.append(f"{dataset}: no {SPLITS[split]} split was given, so one is taken from train.")
                is_movable[rows[splits[rows] == TRAIN]] = True
                splits[rows[is_selected & (splits[rows] == TRAIN)]] = split
        # A group that also has rows in another dataset is not moved, as it would then span two splits.
        is_shared = np.isin(groups[rows], np.delete(groups, rows))
        splits[rows] = _fill_missing_classes(
            splits[rows], is_movable[rows] & ~is_shared, groups[rows], labels[rows], hashes[rows]
        )
    manifest["is_seeded"] = predefined != splits
    manifest["split"] = pd.Categorical.from_codes(splits, pd.Index(SPLITS))
    return replace(data, manifest=manifest, notes=notes)


def _compute_group_hashes(manifest: pd.DataFrame, seed: int) -> np.ndarray:
    """Return a hash in [0, 1) for each row. It depends only on the group's first name, for stable splits."""
    codes, names = pd.factorize(manifest.person)
    hashes = np.fromiter((compute_stable_hash(f"{seed}/{name}") / 2**64 for name in names), float, len(names))
    min_name_ranks = pd.Series(names.argsort().argsort()[codes]).groupby(manifest.group).transform("min")
    return hashes[names.argsort()][min_name_ranks]


def _fill_missing_classes(
    splits: np.ndarray, is_movable: np.ndarray, groups: np.ndarray, labels: np.ndarray, hashes: np.ndarray
) -> np.ndarray:
    """Move a group into each split that lacks a class, as in small datasets, if its old split loses no class."""
    for split in (TRAIN, TEST, VAL):
        for label in (1, 0):
            if ((splits == split) & (labels == label)).any():
                continue
            candidates = np.flatnonzero(is_movable & (labels == label))
            candidates = candidates[np.unique(groups[candidates], return_index=True)[1]]
            for row in candidates[np.argsort(-hashes[candidates], kind="stable")]:
                is_moved = is_movable & (groups == groups[row])
                if set(labels[is_moved]) <= set(labels[~is_moved & (splits == splits[row])]):
                    splits[is_moved] = split
                    break
    return splits
