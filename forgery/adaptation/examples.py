"""Loading and scoring of the labelled files for `calibrate` and `adapt`, and the run directory that they write."""

import math
import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from forgery.console import track_progress
from forgery.data.cache.identities import add_identity_columns
from forgery.data.cache.prepare import CropDataset, prepare_crops
from forgery.data.listing import Item, Listing
from forgery.data.splits.assign import compute_split_groups
from forgery.data.splits.training_fingerprints import TrainingFingerprints
from forgery.detection.calibration import compute_min_sample_size
from forgery.detection.checkpoint import DetectorMetadata
from forgery.environment import CPU_COUNT
from forgery.errors import UserError
from forgery.faces.crop import CropConfig
from forgery.formats import FORMAT_VERSION
from forgery.inference.batch import score_files
from forgery.inference.decisions import get_track_flags
from forgery.inference.detector import Detector
from forgery.inference.prediction import FaceObservation
from forgery.inference.quality import describe_missing_verdict
from forgery.inference.video_search import FrameSelection
from forgery.plurals import format_count
from forgery.reports.pages import describe_decision_rule, write_page
from forgery.storage.files import lock_directory, write_json

THUMBNAIL_CONFIG = CropConfig(32, landmarks="none")  # sufficient for content hashes and the shortcut audit
MAX_TEXTURES_PER_FILE = 4
DEFAULT_FALSE_ALARM_RATE = 0.05
DEFAULT_MISS_RATE = 0.1


def load_examples(
    reals: Sequence[Path], fakes: Sequence[Path], metadata: DetectorMetadata, allow_adapted: bool = False
) -> CropDataset:
    """Return a row for each readable file. `is_trained` marks the images and identities that fitted a weight.

    With `allow_adapted`, the weights of `metadata.added_outputs` do not count.
    """
    paths_by_label = [[path.absolute() for path in paths] for paths in (reals, fakes)]
    items = [Item(path, label, str(path)) for label, paths in enumerate(paths_by_label) for path in paths]
    data = prepare_crops([Listing("examples", Path(), items)], THUMBNAIL_CONFIG, 1, CPU_COUNT)
    allowed_digests = torch.cat([metadata.validated_on, *[metadata.adapted_on] * allow_adapted]).numpy()
    allowed_hashes = torch.cat([metadata.validated_pictures, *[metadata.adapted_pictures] * allow_adapted])
    fingerprints = TrainingFingerprints.from_metadata(metadata)._replace(
        content_hashes=np.setdiff1d(metadata.seen, allowed_digests),
        perceptual_hashes=subtract_rows(metadata.seen_pictures, allowed_hashes).numpy(),
        embedded_digests=None if metadata.seen_faces is None else np.setdiff1d(metadata.seen_faces, allowed_digests),
    )
    if metadata.crop.landmarks != "none":
        data = fingerprints.match_faces(add_identity_columns(data, CPU_COUNT))
    manifest = data.manifest.assign(group=compute_split_groups(data.manifest))
    if (has_both_labels := manifest.groupby("digest").label.transform("nunique") > 1).any():
        raise UserError(
            f"{manifest.path[has_both_labels].iloc[0]} is among both the reals and the fakes. Expected one label."
        )
    is_trained = fingerprints.find_seen_groups(manifest) & ~manifest.digest.isin(allowed_digests)
    return replace(data, manifest=manifest.assign(is_trained=is_trained))


def score_main_faces(data: CropDataset, detector: Detector, frames: FrameSelection) -> CropDataset:
    """Add the column `observations` to `data`: an image's largest face, or a video's longest track.

    Training files are dropped because their scores are optimistic, and duplicates because they add no evidence.
    """
    manifest = data.manifest
    exclusions = Counter({"unreadable": len(data.skipped)})
    exclusions["the model was trained on the same image or identity"] = int(manifest.is_trained.sum())
    manifest = manifest[~manifest.is_trained]
    exclusions["duplicate of another file"] = int(manifest.digest.duplicated().sum())
    manifest = manifest.drop_duplicates("digest")
    files = (file for batch in score_files(detector, list(map(Path, manifest.path)), frames) for file in batch)
    observations = {}
    for row, file in zip(manifest.index, track_progress(files, "Scoring", len(manifest)), strict=False):
        track: list[FaceObservation] = max(file.prediction.tracks.values(), key=len, default=[])
        flags = [flag for flag in get_track_flags(track, file.prediction.frame_count) if flag != "unfamiliar"]
        if not track:
            exclusions[file.prediction.reason or "no face detected"] += 1
        elif flags:
            exclusions[f"the face is {describe_missing_verdict(flags[:1])}"] += 1
        else:
            observations[row] = track
    notes = [f"Excluded {format_count(count, 'file')}: {reason}." for reason, count in exclusions.items() if count]
    manifest = manifest.loc[list(observations)].assign(observations=pd.Series(observations, dtype=object))
    return replace(data, manifest=manifest.reset_index(drop=True), notes=[*data.notes, *notes])


def merge_training_fingerprints(metadata: DetectorMetadata, data: CropDataset) -> dict[str, Any]:
    """Return the fingerprint fields of `metadata`, extended with the files in `data`."""
    return TrainingFingerprints.merge(
        [TrainingFingerprints.from_metadata(metadata), TrainingFingerprints.from_manifest(data.manifest)]
    ).to_metadata_fields()


def subtract_rows(rows: Tensor, excluded_rows: Tensor) -> Tensor:
    """Return the rows of the 2D tensor `rows` that are not in `excluded_rows`."""
    excluded = set(map(bytes, excluded_rows.numpy()))
    return rows[torch.tensor([bytes(row) not in excluded for row in rows.numpy()], dtype=torch.bool)]


def count_real_identities(data: CropDataset) -> int:
    return int(data.manifest.group[data.manifest.label == 0].nunique())


def validate_real_count(data: CropDataset, false_alarm_rate: float) -> None:
    """Raise an error if `data` has too few real identities to measure `false_alarm_rate`."""
    identity_count = count_real_identities(data)
    if identity_count < (min_identity_count := compute_min_sample_size(false_alarm_rate)):
        raise UserError(
            f"--false-alarm-rate {false_alarm_rate:g} needs real faces of at least {min_identity_count} identities, "
            f"but the files have {identity_count}. Add {min_identity_count - identity_count} more, or raise that rate. "
            + " ".join(data.notes)
        )


def collect_texture_features(data: CropDataset) -> list[np.ndarray]:
    """Return the texture features of up to `MAX_TEXTURES_PER_FILE` evenly spaced observations per file of `data`."""
    return [
        observation.texture
        for track in data.manifest.observations
        for observation in track[:: math.ceil(len(track) / MAX_TEXTURES_PER_FILE)]
    ]


@contextmanager
def create_run_directory(output_directory: Path) -> Iterator[Path]:
    """Lock `output_directory`, yield its checkpoint path, and write run.json on success."""
    if output_directory.exists() and (
        output_directory.is_file() or any(path.name != ".lock" for path in output_directory.iterdir())
    ):
        raise UserError(f"--out {output_directory} is not empty. Expected a new or empty directory.")
    with lock_directory(output_directory):
        yield output_directory / "checkpoints" / "best.ckpt"
        write_json(output_directory / "run.json", {"format": FORMAT_VERSION, "id": secrets.token_hex(6)})


def write_summary(
    output_directory: Path, title: str, metadata: DetectorMetadata, summary_lines: list[str], notes: list[str]
) -> str:
    """Write report.html and calibration.json to `output_directory`, and return the decision rule's description."""
    decision_rule = describe_decision_rule(metadata.calibration, metadata.threshold_set_on)
    page_title = f"{title}: {output_directory.absolute().name}"
    provenance = metadata.about.to_display_dict()
    write_page(output_directory / "report.html", page_title, [*summary_lines, decision_rule], notes, (), provenance)
    calibration = {"format": FORMAT_VERSION, "set_on": metadata.threshold_set_on, **asdict(metadata.calibration)}
    write_json(output_directory / "calibration.json", calibration)
    return decision_rule
