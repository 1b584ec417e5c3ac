"""Identity matching by face embedding: within a dataset, and against a checkpoint's training data."""

from dataclasses import replace

import numpy as np
import pandas as pd

from forgery.data.cache.embeddings import compute_embeddings, load_cached_embeddings
from forgery.data.cache.prepare import CropDataset
from forgery.data.splits.identities import cluster_identities, find_nearest_matches

MAX_FILES_PER_GROUP = 2


def add_identity_columns(data: CropDataset, workers: int) -> CropDataset:
    """Add the column `identity`: an identity cluster index, or -1.

    Also add `face`, the row index in `embeddings`, and the flags `is_matchable` and `is_embedded`.
    """
    manifest = data.manifest
    group_ids = _compute_group_ids(manifest)
    files = manifest.assign(group=group_ids)[~manifest.has_known_landmarks]  # excludes the rendered sample
    files = files.drop_duplicates(["group", "digest"]).groupby("group").head(MAX_FILES_PER_GROUP)
    if files.empty:
        return data
    rows, file_group_ids = compute_embeddings(files, workers), files.group.to_numpy()
    sums = pd.DataFrame(rows["embedding"]).groupby(file_group_ids).sum()
    embeddings = sums.to_numpy() / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-9)
    identities = _assign_identities(embeddings, files.groupby("group").label.first().to_numpy() == 1)
    face_indices = sums.index.get_indexer(group_ids)
    manifest = manifest.assign(
        face=face_indices,
        identity=np.where(face_indices >= 0, identities[face_indices], -1),
        is_matchable=(face_indices < 0) | group_ids.isin(file_group_ids[rows["is_matchable"]]),
        is_embedded=manifest.index.isin(files.index),
    )
    return replace(data, manifest=manifest, embeddings=embeddings)


def _compute_group_ids(manifest: pd.DataFrame) -> pd.Series:
    """Return one id per group of rows known to show the same face: one identity's reals, or one forgery."""
    file_names = manifest.video.mask(manifest.video == "", manifest.name)
    forgery = (manifest.kind + "/" + file_names).where(manifest.label == 1, "")
    return manifest.groupby(["dataset", "person", "split", forgery]).ngroup()


def _assign_identities(embeddings: np.ndarray, is_fake: np.ndarray) -> np.ndarray:
    """Cluster the real `embeddings`, and assign each fake to its nearest real identity.

    A fake never links two real identities, because a swap resembles both.
    """
    identities = np.empty(len(embeddings), np.int64)
    identities[~is_fake] = real_identities = cluster_identities(embeddings[~is_fake])
    nearest_reals, fake_rows = find_nearest_matches(embeddings[is_fake], embeddings[~is_fake]), np.flatnonzero(is_fake)
    identities[fake_rows[nearest_reals >= 0]] = real_identities[nearest_reals[nearest_reals >= 0]]
    identities[fake_rows[nearest_reals < 0]] = len(real_identities) + cluster_identities(
        embeddings[fake_rows[nearest_reals < 0]]
    )
    return identities


def add_seen_face_column(data: CropDataset, seen_files: np.ndarray, seen_faces: np.ndarray | None) -> CropDataset:
    """Add the column `is_seen_face`: whether the face matches one in a checkpoint's `seen_files`.

    `seen_faces` holds the digests of the files that were embedded. A note is added if the cache lacks any of them.
    """
    if data.embeddings is None:
        return data
    cached_rows, face_indices = load_cached_embeddings(seen_files), data.manifest.face.to_numpy()
    is_seen = find_nearest_matches(data.embeddings, cached_rows["embedding"]) >= 0
    data = replace(data, manifest=data.manifest.assign(is_seen_face=(face_indices >= 0) & is_seen[face_indices]))
    note = describe_identity_check_coverage(cached_rows["digest"], seen_faces)
    return data.add_note(note) if note else data


def describe_identity_check_coverage(cached_digests: np.ndarray, seen_faces: np.ndarray | None) -> str:
    """Return a note if `cached_digests` lacks any of `seen_faces`, or an empty string otherwise."""
    if seen_faces is not None and np.isin(seen_faces, cached_digests).all():
        return ""
    total_suffix = "" if seen_faces is None else f" of the {len(seen_faces)}"
    return (
        f"Identities were checked against {len(set(cached_digests))}{total_suffix} faces that the checkpoint has seen, "
        "because the embedding cache holds no more. Its other files were matched only by content and perceptual hash, "
        "so another image of an identity in them may count as unseen."
    )
