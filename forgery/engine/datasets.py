"""Preparation of a job's data: cropping, splitting and auditing."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from forgery.checkpoints.metadata import CheckpointMetadata
from forgery.config.sections import SynthesisTask
from forgery.config.settings import FACES_PER_LIMIT_BATCH, Settings
from forgery.data.cache.blind_crops import recrop_test_split_blind
from forgery.data.cache.identities import add_identity_columns
from forgery.data.cache.prepare import CropDataset, prepare_crops
from forgery.data.listing import SPLITS, Listing
from forgery.data.splits.assign import SplitConfig, assign_splits
from forgery.data.splits.audit import audit_dataset
from forgery.data.splits.held_out import drop_held_out_fake_types, merge_test_only_datasets
from forgery.data.splits.leaks import drop_leaking_rows
from forgery.data.splits.limit import limit_split
from forgery.data.splits.scopes import apply_shared_scopes
from forgery.data.splits.split_file import (
    add_deviation_warning,
    apply_pinned_splits,
    drop_excluded_files,
    read_pinned_splits,
    select_pinned_test_files,
    write_split_file,
)
from forgery.data.splits.stored import apply_stored_split, infer_split_from_fingerprints, save_split
from forgery.data.splits.training_fingerprints import (
    TrainingFingerprints,
    drop_cross_split_forgeries,
    exclude_seen_from_evaluation,
    select_unseen_test_rows,
)
from forgery.detection.checkpoint import DetectorMetadata
from forgery.engine.attribution import drop_unknown_types
from forgery.engine.listings import Listings
from forgery.environment import CPU_COUNT, is_first_rank
from forgery.errors import UserError
from forgery.faces import identity
from forgery.faces.crop import CropConfig
from forgery.formats import FrameSampling
from forgery.generation.metadata import GeneratorMetadata
from forgery.runs.directory import RunDirectory
from forgery.storage.tables import write_csv

logger = logging.getLogger(__name__)


def build_crop_config(settings: Settings) -> CropConfig:
    """Build the crop config. Generators crop around the landmarks, which jitter less in a video than the face box."""
    crop, landmarks = settings.crop, settings.landmarks.name
    if not settings.is_detector:
        return CropConfig(crop.size, crop.margin, landmarks, "landmarks")
    template = crop.template
    is_inherited = settings.checkpoint or settings.init_from
    if settings.protocol == "deepfakebench" and landmarks != "none" and not (template or is_inherited):
        template = _compute_deepfakebench_template(crop.size)
    anchor: Any = "upright_box" if crop.align or template else "box"
    input_settings = settings.input
    return CropConfig(
        crop.size,
        crop.margin,
        landmarks,
        anchor,
        template,
        input_settings.frames,
        input_settings.stride,
        tuple(input_settings.extras),
    )


def _compute_deepfakebench_template(size: int) -> list[list[float]]:
    """Return ArcFace's five-point template with a 30% margin, which matches DeepfakeBench's pre-cropped images."""
    return ((identity.TEMPLATE / identity.INPUT_SIZE + 0.15) / 1.3 * size).round(3).tolist()


def prepare_training_data(
    settings: Settings, listings: Listings, run_directory: RunDirectory, parent: CheckpointMetadata | None = None
) -> CropDataset:
    """Prepare the train, val and test splits. `parent` is the metadata of the `init_from` checkpoint."""
    files = listings.list_files()
    # A resumed run has its own copy of the split, except for the validation faces that `parent` trained on.
    needs_split_file = parent or not run_directory.split_file.exists()
    pinned_splits = _read_pinned_splits(settings, files, SPLITS) if needs_split_file else None
    for listing in listings.main:
        if listing.missing_split and settings.stage == "train" and not settings.split.file:
            raise UserError(listing.missing_split)
    for listing in listings.test_only:
        listing.keep_test_files()
    best_checkpoint = run_directory.checkpoint_directory / "best.ckpt"
    is_version_1 = best_checkpoint.exists() and run_directory.info.format == 1  # version 1 stored no split
    sampling = run_directory.frame_sampling
    faces = _prepare_faces(listings.all, settings, build_crop_config(settings), sampling, match_faces=not is_version_1)
    is_test_only = faces.manifest.dataset.isin([listing.name for listing in listings.test_only])
    data, test_only = faces.filter_rows(~is_test_only), faces.filter_rows(is_test_only)
    split_config = SplitConfig(**settings.split.model_dump(exclude={"file"}))
    if pinned_splits is not None:
        data, test_only = apply_pinned_splits(data, pinned_splits), drop_excluded_files(test_only, pinned_splits)
    elif is_version_1:
        fingerprints = TrainingFingerprints.from_metadata(_load_metadata(best_checkpoint, settings))
        data = infer_split_from_fingerprints(assign_splits(data, split_config), fingerprints)
    else:
        data = drop_leaking_rows(drop_held_out_fake_types(assign_splits(data, split_config)))
    data = merge_test_only_datasets(drop_cross_split_forgeries(data), test_only)
    if settings.attribution:
        data = drop_unknown_types(data, settings.attribution.unknown)
    if parent:
        data = exclude_seen_from_evaluation(
            data, TrainingFingerprints.from_metadata(parent), np.asarray(getattr(parent, "validated_on", parent.seen))
        )
    if run_directory.split_file.exists():
        data = apply_stored_split(data, faces, run_directory.split_file)
    elif settings.stage == "train" and is_first_rank() and not is_version_1:
        save_split(data, faces, run_directory.split_file)
    data = recrop_test_split_blind(data, listings.all, settings.frames, CPU_COUNT, settings.protocol, sampling)
    return _limit_debug_test_split(_record_split(data, files, pinned_splits, run_directory), settings)


def prepare_test_data(
    settings: Settings,
    listings: Listings,
    run_directory: RunDirectory,
    crop_config: CropConfig,
    fingerprints: TrainingFingerprints,
) -> CropDataset:
    """Prepare each dataset's test split, or all of it if it has none, without the faces that match `fingerprints`."""
    files, tested_listings = listings.list_files(), listings.all
    if (pinned_splits := _read_pinned_splits(settings, files, ["test"])) is not None:
        tested_listings = select_pinned_test_files(tested_listings, pinned_splits)
    for listing in tested_listings:
        listing.keep_test_files()
    faces = _prepare_faces(tested_listings, settings, crop_config, run_directory.frame_sampling, match_faces=True)
    data = select_unseen_test_rows(faces, fingerprints)
    if data.manifest.empty:
        checkpoint = settings.task.generators if isinstance(settings.task, SynthesisTask) else settings.checkpoint
        raise UserError(
            f"The test split is empty: of {len(faces.manifest)} faces, every test face overlaps, by file or identity, "
            f"with the train or val split of checkpoint={checkpoint}."
        )
    return _limit_debug_test_split(_record_split(data, files, pinned_splits, run_directory), settings)


def limit_val_split(data: CropDataset, settings: Settings) -> CropDataset:
    """Apply `trainer.limit_val_batches`, so that selection, calibration and thresholds all use the same faces."""
    face_count = int((data.manifest.split == "val").sum())
    if (max_face_count := settings.limit_val_face_count(face_count)) == face_count:
        return data
    return limit_split(data, "val", max_face_count)


def _limit_debug_test_split(data: CropDataset, settings: Settings) -> CropDataset:
    if not settings.debug or isinstance(settings.task, SynthesisTask):  # `trials.pairs` limits that task
        return data
    return limit_split(data, "test", settings.debug.eval_batches * FACES_PER_LIMIT_BATCH)


def build_fingerprint_fields(data: CropDataset, parent: CheckpointMetadata | None) -> dict[str, Any]:
    """Return the metadata fields that fingerprint the train and val splits of `data` and of `parent`."""
    fingerprints = TrainingFingerprints.from_manifest(data.manifest[data.manifest.split != "test"])
    if parent:
        fingerprints = TrainingFingerprints.merge([fingerprints, TrainingFingerprints.from_metadata(parent)])
    return fingerprints.to_metadata_fields()


def run_audit(data: CropDataset) -> dict[str, Any]:
    audit = audit_dataset(data.manifest, data.open_crops().read_corners)
    for text in audit["warnings"]:
        logger.warning(text)
    return audit


def _load_metadata(checkpoint: Path, settings: Settings) -> CheckpointMetadata:
    metadata_class = DetectorMetadata if settings.is_detector else GeneratorMetadata
    return metadata_class.load_checkpoint(checkpoint, settings.task.name)[0]


def _prepare_faces(
    listings: list[Listing], settings: Settings, crop_config: CropConfig, sampling: FrameSampling, match_faces: bool
) -> CropDataset:
    for listing in listings:
        for line in listing.format_summary():
            logger.info(line)
    data = prepare_crops(listings, crop_config, settings.frames, CPU_COUNT, settings.protocol, sampling)
    data = apply_shared_scopes(data, listings)
    return add_identity_columns(data, CPU_COUNT) if match_faces and crop_config.landmarks != "none" else data


def _read_pinned_splits(settings: Settings, files: pd.DataFrame, used_splits: Sequence[str]) -> pd.Series | None:
    if not settings.split.file:
        return None
    return read_pinned_splits(Path(settings.split.file), files, used_splits, uses_fakes=settings.is_detector)


def _record_split(
    data: CropDataset, files: pd.DataFrame, pinned_splits: pd.Series | None, run_directory: RunDirectory
) -> CropDataset:
    """Write split.csv and report the issues of `data`. Return it with a warning if it differs from `pinned_splits`."""
    data = data if pinned_splits is None else add_deviation_warning(data, pinned_splits)
    if is_first_rank():
        write_split_file(files, data, run_directory.path / "split.csv")
    _report_data_issues(data, run_directory)
    return data


def _report_data_issues(data: CropDataset, run_directory: RunDirectory) -> None:
    """Log the warnings and notes of `data`, and write its skipped files to skipped.csv."""
    for warning in data.caveats:
        logger.warning(warning.text)
    for note in data.notes:
        logger.info(note)
    if data.skipped and is_first_rank():
        write_csv(run_directory.path / "skipped.csv", pd.DataFrame(data.skipped))
