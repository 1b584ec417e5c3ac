"""Exclusion of evaluation data that a checkpoint was trained on, directly or through forged files."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch

from forgery.data.cache.identities import add_seen_face_column
from forgery.data.cache.prepare import CropDataset
from forgery.data.splits.assign import compute_split_groups
from forgery.data.splits.duplicates import PERCEPTUAL_HASH_COLUMNS, cluster_near_duplicates
from forgery.data.splits.leaks import drop_unmatchable_rows
from forgery.plurals import format_count
from forgery.result_warnings import ResultWarning
from forgery.storage.files import compute_stable_hash

FORGED_SUFFIX_PATTERN = r"-from-([0-9a-f]{16})-([0-9a-f]{16})\.png$"


def format_forged_suffix(target_digest: int, donor_digest: int) -> str:
    """Return a file name suffix with the digests of a forged file's two originals, so that copies keep them."""
    return f"-from-{target_digest % 2**64:016x}-{donor_digest % 2**64:016x}.png"


def _parse_original_digests(manifest: pd.DataFrame) -> np.ndarray:
    """Return the (N, 2) digests of each row's originals. A row without a forged suffix repeats its own digest."""
    digests = np.repeat(manifest.digest.to_numpy(np.int64)[:, None], 2, axis=1)
    is_forged = manifest.name.str.contains("-from-", regex=False).to_numpy()
    matches = manifest.name[is_forged].set_axis(np.flatnonzero(is_forged)).str.extract(FORGED_SUFFIX_PATTERN).dropna()
    digest_bytes = bytes.fromhex("".join(matches.to_numpy().ravel()))
    digests[matches.index] = np.frombuffer(digest_bytes, ">i8").reshape(-1, 2)
    return digests


def drop_cross_split_forgeries(data: CropDataset) -> CropDataset:
    """Drop forged rows with an original in another split of `data`. `forgery forge` splits independently."""
    manifest = data.manifest
    original_digests = _parse_original_digests(manifest)
    is_forged = original_digests[:, 0] != manifest.digest.to_numpy()
    if not is_forged.any():
        return data
    is_excluded = np.zeros(len(manifest), bool)
    for split, rows in manifest.groupby("split", observed=True).indices.items():
        other_split_digests = manifest.digest[manifest.split != split]
        is_excluded[rows] = is_forged[rows] & np.isin(original_digests[rows], other_split_digests).any(axis=1)
    if not is_excluded.any():
        return data
    note = f"Excluded {format_count(is_excluded.sum(), 'forged face')} with an original in another split."
    return data.add_note(note).filter_rows(~is_excluded)


def compute_content_hashes(manifest: pd.DataFrame) -> np.ndarray:
    """Return (N, 4) hashes for each row of `manifest`: of the file, its two originals, and a video's scoped `person`.

    The last one is invariant to re-encoding. For an image, it repeats the file's digest.
    """
    return np.c_[manifest.digest, _parse_original_digests(manifest), _compute_video_hashes(manifest, manifest.scope)]


def _compute_video_hashes(manifest: pd.DataFrame, scopes: pd.Series) -> np.ndarray:
    codes, names = pd.factorize(manifest.person)
    name_hashes = np.fromiter(map(compute_stable_hash, names), np.uint64, len(names))[codes]
    return np.where(manifest.video != "", (name_hashes ^ scopes.to_numpy(np.uint64)).view(np.int64), manifest.digest)


class TrainingFingerprints(NamedTuple):
    """Hashes of a model's train and val data that are invariant to renaming and recompression."""

    content_hashes: np.ndarray
    perceptual_hashes: np.ndarray  # (N, 32) uint8
    embedded_digests: np.ndarray | None  # of the files whose face embeddings were cached; None if unknown

    @classmethod
    def from_manifest(cls, manifest: pd.DataFrame) -> Self:
        """Fingerprint `manifest`, with one perceptual hash for each cluster of near-duplicate video frames."""
        is_repeated = (manifest.video != "") & manifest.duplicated("near_duplicate_id")
        digests = manifest.digest[manifest.is_embedded].unique() if "is_embedded" in manifest else np.zeros(0, np.int64)
        return cls(np.unique(compute_content_hashes(manifest)), _get_perceptual_hashes(manifest[~is_repeated]), digests)

    @classmethod
    def from_metadata(cls, *checkpoint_metadata: Any) -> Self:
        """Merge the fingerprints that are stored in each of `checkpoint_metadata`."""
        fingerprints = []
        for metadata in checkpoint_metadata:
            digests = None if metadata.seen_faces is None else metadata.seen_faces.numpy()
            fingerprints.append(cls(metadata.seen.numpy(), metadata.seen_pictures.numpy(), digests))
        return cls.merge(fingerprints)

    @classmethod
    def merge(cls, fingerprints: Sequence["TrainingFingerprints"]) -> Self:
        content_hashes, perceptual_hashes, digests = zip(*fingerprints, strict=True)
        return cls(
            np.unique(np.concatenate(content_hashes)),
            np.unique(np.concatenate(perceptual_hashes), axis=0),
            None if any(array is None for array in digests) else np.unique(np.concatenate(digests)),
        )

    def to_metadata_fields(self) -> dict[str, Any]:
        tensors = (None if array is None else torch.tensor(array) for array in self)
        return dict(zip(["seen", "seen_pictures", "seen_faces"], tensors, strict=True))

    def match_faces(self, data: CropDataset) -> CropDataset:
        """Return `data` with the column `is_seen_face`, which `find_seen_groups` uses."""
        return add_seen_face_column(data, self.content_hashes, self.embedded_digests)

    def find_seen_files(self, manifest: pd.DataFrame) -> np.ndarray:
        """Return a mask of the rows of `manifest` that are seen files, forgeries of one, or originals of one."""
        return np.isin(compute_content_hashes(manifest)[:, :3], self.content_hashes).max(axis=1)

    def find_near_duplicates(self, manifest: pd.DataFrame) -> np.ndarray:
        cluster_ids = cluster_near_duplicates(
            np.concatenate([_get_perceptual_hashes(manifest), self.perceptual_hashes])
        )
        return np.isin(cluster_ids[: len(manifest)], cluster_ids[len(manifest) :])

    def find_seen_groups(self, manifest: pd.DataFrame) -> pd.Series:
        """Return a mask of the rows of `manifest` whose group has a seen file, near-duplicate or identity."""
        hashes = compute_content_hashes(manifest)
        if "listing_scope" in manifest:
            hashes = np.c_[hashes, _compute_video_hashes(manifest, manifest.listing_scope)]
        has_seen_content = np.isin(hashes, self.content_hashes).any(axis=1)
        is_seen = pd.Series(has_seen_content | self.find_near_duplicates(manifest)) | manifest.get(
            "is_seen_face", False
        )
        return is_seen.groupby(manifest.group).transform("any")


def _get_perceptual_hashes(manifest: pd.DataFrame) -> np.ndarray:
    return np.array(manifest[PERCEPTUAL_HASH_COLUMNS], np.uint64, order="C").view(np.uint8)


def exclude_seen_from_evaluation(
    data: CropDataset, parent_fingerprints: TrainingFingerprints, parent_val_digests: np.ndarray
) -> CropDataset:
    """Prepare `data` for fine-tuning: drop the test faces whose file or identity is in `parent_fingerprints`.

    Validation faces that the parent run trained on move to the train split. If that would remove a class from the val
    split, they stay and are marked `is_parent_train`, which excludes them from threshold fitting.
    """
    data = parent_fingerprints.match_faces(data)
    manifest = data.manifest
    is_seen = parent_fingerprints.find_seen_groups(manifest)
    is_parent_val = manifest.digest.isin(parent_val_digests).groupby(manifest.group).transform("all")
    is_parent_train = (manifest.split == "val") & is_seen & ~is_parent_val
    val_labels = manifest.label[manifest.split == "val"]
    if is_parent_train.any() and set(val_labels[~is_parent_train]) == set(val_labels):
        data = replace(data, manifest=manifest.assign(split=manifest.split.mask(is_parent_train, "train")))
        face_count = format_count(is_parent_train.sum(), "face")
        data = data.add_note(f"Moved {face_count} from val to train: the parent run trained on the same identities.")
    else:
        data = replace(data, manifest=manifest.assign(is_parent_train=is_parent_train))
    if not (is_excluded := (manifest.split == "test") & is_seen).any():
        return data
    note = f"Excluded {format_count(is_excluded.sum(), 'test face')} whose file or identity the parent run has seen."
    return data.add_note(note).filter_rows(~is_excluded)


def select_unseen_test_rows(data: CropDataset, fingerprints: TrainingFingerprints) -> CropDataset:
    """Return, as a test split, the rows of `data` that a checkpoint with these `fingerprints` may be tested on."""
    data = fingerprints.match_faces(data)
    manifest = data.manifest.assign(group=compute_split_groups(data.manifest))
    is_test = manifest.split == "test"
    is_seen = fingerprints.find_seen_groups(manifest)
    # A benchmark's test videos may share scenes with its other videos. They are kept, and reported as leakage.
    is_excluded = (
        fingerprints.find_seen_files(manifest)
        | (fingerprints.find_near_duplicates(manifest) & (manifest.video == ""))
        | (~is_test & is_seen)
    )
    may_be_seen = ~is_test & is_seen.groupby(manifest.dataset).transform("any")
    unseen_rows = manifest.assign(split="test", is_seeded=may_be_seen, listed_index=manifest.index)
    data = replace(data, manifest=unseen_rows).filter_rows(~is_excluded)
    data = drop_unmatchable_rows(data) if "identity" in manifest else data
    is_scored = manifest.index.to_series().isin(data.manifest.listed_index)
    has_test_split = is_test.groupby(manifest.dataset).transform("any")
    rows_by_template = {
        "excluded {} whose file or identity the checkpoint has seen.": is_excluded,
        "no test split is given, so all unseen faces are scored: {}.": is_scored & ~has_test_split,
        "added {}, unseen and without a split, to the test split.": is_scored & has_test_split & ~is_test,
    }
    for template, rows in rows_by_template.items():
        for dataset, count in manifest.dataset[rows].value_counts(sort=False).items():
            data = data.add_note(f"{dataset}: {template.format(format_count(count, 'face'))}")
    for dataset, count in manifest.dataset[is_scored & is_seen].value_counts(sort=False).items():
        text = f"the test split has {format_count(count, 'face')} whose identity the checkpoint has seen."
        data = data.add_note(ResultWarning("leakage", f"{dataset}: leakage: {text}"))
    return replace(data, manifest=data.manifest.drop(columns="listed_index"))
