"""Conversion of listings to a manifest with one row per cached face crop."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from filelock import FileLock

from forgery.console import track_progress
from forgery.data.cache.extract import Extraction, extract_crops
from forgery.data.cache.shards import DECODER_VERSION, CropReader, read_decoder_version, read_index, write_shard
from forgery.data.listing import Listing
from forgery.data.splits.duplicates import PERCEPTUAL_HASH_COLUMNS, cluster_near_duplicates
from forgery.errors import UnreadableError, UserError
from forgery.faces.crop import CropConfig
from forgery.faces.locate import FaceLocator
from forgery.formats import DATA_FORMAT_VERSION, FrameSampling
from forgery.media.files import VIDEO_SUFFIXES
from forgery.media.images import is_display_ready
from forgery.media.video import probe_video
from forgery.parallel.processes import map_in_processes
from forgery.parallel.ranks import divide_workers, list_part_indices
from forgery.protocols import Protocol, get_face_selection
from forgery.result_warnings import ResultWarning
from forgery.storage.files import compute_stable_hash, get_cache_directory, get_stat_signature, write_text

CROPS_PER_SHARD = 256  # upper bound on the mean; an interruption or a changed file invalidates one shard
IMAGES_PER_TASK = 16  # a worker's unit of work; a video is one task
MAX_SKIPPED_FRACTION = 0.05
# The columns that determine a file's crops, and so form the shard's cache key.
CACHE_KEY_COLUMNS = ["path", "source", "mask", "landmarks", "forgery", "mask_rule", "cropped", "face"]
VIDEO_PATTERN = "(?i)(?:" + "|".join(f"\\{suffix}" for suffix in sorted(VIDEO_SUFFIXES)) + ")$"


@dataclass(frozen=True)
class CropDataset:
    manifest: pd.DataFrame
    shards: list[Path]
    notes: list[str] = field(default_factory=list)
    skipped: list[dict[str, str]] = field(default_factory=list)  # files without a crop, with the reason
    caveats: list[ResultWarning] = field(default_factory=list)
    crop_config: CropConfig | None = None
    embeddings: np.ndarray | None = None  # indexed by the manifest column `face`

    def add_note(self, note: str | ResultWarning) -> Self:
        if isinstance(note, ResultWarning):
            return replace(self, caveats=[*self.caveats, note])
        return replace(self, notes=[*self.notes, note])

    def filter_rows(self, row_mask: Any) -> Self:
        return replace(self, manifest=self.manifest[row_mask].reset_index(drop=True))

    def select_split(self, name: str) -> Self:
        return self.filter_rows(self.manifest.split == name)

    def open_crops(self) -> CropReader:
        return CropReader(self.manifest, self.shards)


def prepare_crops(
    listings: Sequence[Listing],
    crop_config: CropConfig,
    frames: int | None,
    workers: int,
    protocol: Protocol = "forgery",
    sampling: FrameSampling = "time",
) -> CropDataset:
    """Crop the files of `listings` that are not cached. `frames` is the count per video, or None for 1 per second."""
    cache_directory = get_cache_directory() / "crops"
    cache_directory.mkdir(parents=True, exist_ok=True)
    items = pd.concat([_build_item_table(listing, protocol) for listing in listings], ignore_index=True)
    config_key = f"{DATA_FORMAT_VERSION} {crop_config.cache_key} {frames}"
    if protocol == "deepfakebench" and sampling == "time" and items.cropped.any():
        config_key += " INTER_CUBIC"  # format versions 1 to 3 resized these images with antialiasing
    plan = _plan_shards(items, cache_directory, config_key, frames)
    if sampling == "time":
        is_clip = items.is_clip.to_numpy()
        plan = [
            (_select_time_sampled_shard(path, items.iloc[rows]) if is_clip[rows].any() else path, rows)
            for path, rows in plan
        ]
    part_indices = list_part_indices()
    for part in (plan[index :: len(part_indices)] for index in part_indices):
        # Other ranks and runs on the same data block on this lock, and then find the shards cached.
        with FileLock(cache_directory / f".{compute_stable_hash(' '.join(str(path) for path, _ in part)):x}.lock"):
            missing = [(path, rows) for path, rows in part if not _is_shard_valid(path, items.iloc[rows])]
            _write_shards(items, missing, FaceLocator(crop_config), frames, sampling, divide_workers(workers))
    notes = [f"{listing.name}: {note}" for listing in listings for note in listing.notes]
    data = _build_crop_dataset(items, plan, notes)
    warnings = [
        warning._replace(text=f"{listing.name}: {warning.text}") for listing in listings for warning in listing.caveats
    ]
    skipped_items = (
        items[items.path.isin([file["path"] for file in data.skipped])].drop_duplicates("path").set_index("path")
    )
    item_fields = skipped_items[["dataset", "name", "label", "kind", "person", "split"]].to_dict("index")
    skipped = [file | item_fields[file["path"]] for file in data.skipped]
    return replace(
        data,
        caveats=[*warnings, *_build_skipped_file_warnings(items, skipped)],
        crop_config=crop_config,
        skipped=skipped,
    )


def _build_skipped_file_warnings(items: pd.DataFrame, skipped: list[dict[str, str]]) -> Iterator[ResultWarning]:
    """Warn for each class with over `MAX_SKIPPED_FRACTION` of its files skipped: the remainder may be biased."""
    is_skipped = items.path.isin([file["path"] for file in skipped])
    for (dataset, label), group in is_skipped.groupby([items.dataset, items.label]):
        if group.mean() > MAX_SKIPPED_FRACTION:
            description = f"{group.sum()} of its {len(group)} {('real', 'fake')[label]} files"
            yield ResultWarning(
                "lost_files",
                f"{dataset}: {description} yielded no face crop and are excluded from all metrics. See skipped.csv.",
            )


def _build_item_table(listing: Listing, protocol: Protocol) -> pd.DataFrame:
    items = listing.items
    name = items.path.str.removeprefix(f"{listing.root}{os.sep}")
    is_clip = items.path.str.contains(VIDEO_PATTERN)
    scope = np.uint64(compute_stable_hash(listing.scope))
    pairs = items[(items.source != "") & (items.landmarks == "")].drop_duplicates("source")
    items = items.assign(forgery=items.path.map(pairs.set_index("source").path).astype(str).fillna(""))
    # Without a mask or a paired file, both face selections give the main face, and share one cached crop.
    has_ground_truth = (items.landmarks == "") & (items[["source", "mask", "forgery"]] != "").any(axis=1)
    is_tested = has_ground_truth & (listing.is_test_only | (items.split == "test"))
    face = np.where(
        is_tested, get_face_selection(protocol, is_tested=True), get_face_selection(protocol, is_tested=False)
    )
    items = items.assign(face=face, used_ground_truth=has_ground_truth & (face == "forged"))
    return items.assign(
        dataset=listing.name, scope=scope, name=name, is_clip=is_clip, video=items.video.mask(is_clip, name)
    )


def _plan_shards(
    items: pd.DataFrame, cache_directory: Path, config_key: str, frames: int | None
) -> list[tuple[Path, np.ndarray]]:
    """Return each shard's path and row indices in `items`. Files are bucketed by hash, so a new file changes one."""
    crop_counts = np.where(items.is_clip, frames or 32, 1)
    partition_ids = items.groupby(["dataset", "split"]).ngroup().to_numpy()
    shard_counts = 2 ** np.ceil(
        np.log2(np.maximum(np.bincount(partition_ids, crop_counts) / CROPS_PER_SHARD, 2))
    ).astype(np.uint64)
    bucket_ids = np.fromiter(map(compute_stable_hash, items.name), np.uint64, len(items)) % shard_counts[partition_ids]
    plan = []
    for rows in pd.Series(np.arange(len(items))).groupby([partition_ids, bucket_ids]).indices.values():
        hasher = hashlib.blake2b(config_key.encode(), digest_size=16)
        for *paths, forgery, mask_rule, cropped, face in items.iloc[rows][CACHE_KEY_COLUMNS].to_numpy().tolist():
            if forgery:
                paths.append(forgery)
            hasher.update(
                repr([paths, [get_stat_signature(path) for path in paths if path], mask_rule, cropped]).encode()
            )
            hasher.update(b"" if face == "forged" else face.encode())  # preserves the keys of existing shards
        plan.append((cache_directory / f"{hasher.hexdigest()}.arrow", np.asarray(rows)))
    return plan


def _select_time_sampled_shard(index_shard: Path, items: pd.DataFrame) -> Path:
    """Return `index_shard` if it is cached and sampling by time gives the same crops, or else a path beside it."""
    time_shard, reuse_marker = index_shard.with_stem(f"{index_shard.stem}-time"), index_shard.with_suffix(".reusable")
    if reuse_marker.exists():
        return index_shard
    if time_shard.exists() or not _is_shard_valid(index_shard, items):
        return time_shard
    if any(file["status"] == "unreadable" for file in read_index(index_shard)[1]["files"]):
        return time_shard
    if any(probe_video(path) != probe_video(path, use_timestamps=False) for path in items.path[items.is_clip]):
        return time_shard
    write_text(reuse_marker, "")
    return index_shard


def _is_shard_valid(shard: Path, items: pd.DataFrame) -> bool:
    """Return whether `shard` is intact and current. It is re-read only if it changed since its last validation."""
    validation_marker, signature = shard.with_suffix(".checked"), f"{DECODER_VERSION} {get_stat_signature(shard)}"
    if validation_marker.is_file() and validation_marker.read_text() == signature:
        return True
    decoder_version = read_decoder_version(shard)
    if decoder_version is None or (decoder_version < 2 and not _is_unchanged_since_version_1(items)):
        return False
    # Before version 3, a misdecoded frame of the paired fake could select the wrong face.
    if decoder_version < 3 and (items.is_clip & (items.forgery != "")).any():
        return False
    write_text(validation_marker, signature)
    return True


def _is_unchanged_since_version_1(items: pd.DataFrame) -> bool:
    """Return whether `items` has no video, colour profile or file pair, which version 1 decoded differently."""
    is_paired = (items.source != "") & (items.landmarks == "")
    return not (items.is_clip | is_paired).any() and all(map(is_display_ready, items.path))


def _write_shards(
    items: pd.DataFrame,
    plan: list[tuple[Path, np.ndarray]],
    locator: FaceLocator,
    frames: int | None,
    sampling: FrameSampling,
    workers: int,
) -> None:
    """Write the shards of `plan`, while worker processes decode and crop the files of the next ones."""
    if not plan:
        return

    def try_extract_crops(item: Any) -> Extraction | str:
        try:
            return extract_crops(item, locator, frames, sampling)
        except (UnreadableError, FileNotFoundError) as error:
            return str(error)

    def extract_rows(rows: np.ndarray) -> list[Extraction | str]:
        return list(map(try_extract_crops, items.iloc[rows].itertuples()))

    is_clip = items.is_clip.to_numpy()
    tasks = [
        task_rows
        for _, rows in plan
        for task_rows in np.array_split(rows, len(rows) if is_clip[rows].any() else -(-len(rows) // IMAGES_PER_TASK))
    ]
    with closing(map_in_processes(extract_rows, tasks, workers if locator.is_fork_safe else 1)) as task_results:
        extractions = chain.from_iterable(track_progress(task_results, "Cropping faces", len(tasks)))
        for path, rows in plan:
            _write_extractions(path, items.iloc[rows], list(islice(extractions, len(rows))))
        next(extractions, None)  # completes the progress bar


def _write_extractions(path: Path, items: pd.DataFrame, extractions: list[Extraction | str]) -> None:
    """Write the shard of `items`. A string in `extractions` is the reason why that file is unreadable."""
    crops, skipped_files, faceless_frame_count, damaged_frame_count = [], [], 0, 0
    for position, (item, extraction) in enumerate(zip(items.itertuples(), extractions, strict=True)):
        if isinstance(extraction, str):
            skipped_files.append({"path": item.path, "status": "unreadable", "reason": extraction})
            continue
        crops += [crop | {"item": position} for crop in extraction.crops]
        faceless_frame_count += extraction.faceless_frame_count if item.is_clip else 0
        damaged_frame_count += extraction.damaged_frame_count
        if not extraction.crops:
            skipped_files.append({"path": item.path, "status": "no_face", "reason": "no face was found"})
    frame_counts = {"faceless_frames": faceless_frame_count, "damaged_frames": damaged_frame_count}
    write_shard(path, crops, {"files": skipped_files, **frame_counts})


def _build_crop_dataset(items: pd.DataFrame, plan: list[tuple[Path, np.ndarray]], notes: list[str]) -> CropDataset:
    index_tables, item_rows_by_shard, skipped, faceless_frame_count, damaged_frame_count = [], [], [], 0, 0
    for path, rows in plan:
        index, skip_metadata = read_index(path)
        index_tables.append(index)
        item_rows_by_shard.append(rows[index["item"].to_numpy()])
        skipped += skip_metadata["files"]
        faceless_frame_count += skip_metadata["faceless_frames"]
        damaged_frame_count += skip_metadata.get("damaged_frames", 0)
    item_rows = np.concatenate(item_rows_by_shard)
    if not len(item_rows):
        raise UserError(
            f"None of the {len(items)} listed files yielded a face crop. First failure: {skipped[0]['reason']}"
        )
    order = np.argsort(item_rows, kind="stable")  # restores the listing's order across shards
    table = pa.concat_tables(index_tables).take(order)
    perceptual_hashes = np.frombuffer(table["fingerprint"].combine_chunks().buffers()[1], np.uint8)[: 32 * len(table)]
    item_columns = items.assign(whole=items.mask_rule == "whole", has_known_landmarks=items.landmarks != "")
    item_columns["original_id"] = pd.factorize(items.source.mask(items.source == "", items.path))[0]
    item_columns = item_columns.drop(columns=[*CACHE_KEY_COLUMNS[1:], "is_clip"])
    manifest = pd.concat(
        [
            item_columns.iloc[item_rows[order]].reset_index(drop=True),
            table.drop_columns(["item", "fingerprint"]).to_pandas(),
        ],
        axis=1,
    )
    manifest["shard"] = np.repeat(np.arange(len(plan), dtype=np.int32), list(map(len, item_rows_by_shard)))[order]
    manifest[PERCEPTUAL_HASH_COLUMNS] = perceptual_hashes.view(np.uint64).reshape(-1, 4)
    manifest["near_duplicate_id"] = cluster_near_duplicates(perceptual_hashes.reshape(-1, 32))
    for status, description in [("unreadable", "that could not be read"), ("no_face", "with no detected face")]:
        if count := sum(file["status"] == status for file in skipped):
            notes.append(f"Skipped files {description}: {count}. skipped.csv lists them.")
    if empty_mask_count := int(
        ((items["mask"] != "").to_numpy()[item_rows[order]] & ~manifest.has_mask & ~manifest.whole).sum()
    ):
        notes.append(f"Fakes whose mask is empty inside the crop, and is treated as unknown: {empty_mask_count}.")
    if faceless_frame_count:
        notes.append(f"Skipped video frames without the tracked face: {faceless_frame_count}.")
    if damaged_frame_count:
        notes.append(f"Skipped video frames that could not be decoded: {damaged_frame_count}.")
    return CropDataset(manifest, [path for path, _ in plan], notes, skipped)
