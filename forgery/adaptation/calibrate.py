"""`forgery calibrate`: copy a detector, with thresholds fitted to the user's files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from forgery.adaptation.examples import (
    DEFAULT_FALSE_ALARM_RATE,
    DEFAULT_MISS_RATE,
    collect_texture_features,
    count_real_identities,
    create_run_directory,
    load_examples,
    merge_training_fingerprints,
    score_main_faces,
    subtract_rows,
    validate_real_count,
    write_summary,
)
from forgery.data.cache.prepare import CropDataset
from forgery.detection.calibration import compute_min_sample_size
from forgery.detection.checkpoint import DetectorMetadata, load_detector_checkpoint, save_detector_checkpoint
from forgery.detection.out_of_distribution import OutOfDistribution
from forgery.detection.real_features import RealFeatureDistribution
from forgery.inference.decisions import compute_mean_logit
from forgery.inference.detector import Detector
from forgery.inference.loading import load_scorer
from forgery.inference.video_search import FrameSelection
from forgery.plurals import format_count

# A distribution fitted to fewer reals has memorised them, so `adapt` would underestimate its false alarms on them.
MIN_IDENTITIES_FOR_REAL_FEATURES = 200


def calibrate_run(
    run: Path,
    reals: list[Path],
    fakes: list[Path],
    output_directory: Path,
    false_alarm_rate: float | None,
    frames: FrameSelection,
    device: str,
    trust: Sequence[str],
) -> list[str]:
    """Fit the `fake` threshold to `reals`, and the `real` threshold to `fakes`, if any. Return the lines to print."""
    metadata, weights = load_detector_checkpoint(run, trust)
    false_alarm_rate = false_alarm_rate or metadata.calibration.false_alarm_rate or DEFAULT_FALSE_ALARM_RATE
    with create_run_directory(output_directory) as checkpoint_path:
        data = load_examples(reals, fakes, metadata)
        data = score_main_faces(data, Detector(load_scorer(run, device, trust, fast=False)), frames)
        metadata, notes = calibrate_metadata(metadata, data, false_alarm_rate)
        save_detector_checkpoint(metadata, weights, checkpoint_path)
        decision_rule = write_summary(output_directory, "Calibration", metadata, [], notes)
    return [*notes, decision_rule, f"Use it with: forgery predict {output_directory} INPUT --out DIR"]


def calibrate_metadata(
    metadata: DetectorMetadata, data: CropDataset, false_alarm_rate: float
) -> tuple[DetectorMetadata, list[str]]:
    """Return `metadata` with thresholds fitted to the scored files in `data`, and the notes to print."""
    validate_real_count(data, false_alarm_rate)
    manifest = data.manifest.assign(logit=[compute_mean_logit(track) for track in data.manifest.observations])
    reals, fakes = (manifest[manifest.label == label] for label in (0, 1))
    notes = list(data.notes)
    identity_count = count_real_identities(data)
    calibration = metadata.calibration.fit_fake_threshold(reals.logit.to_numpy(), false_alarm_rate, identity_count)
    threshold_set_on = (
        f"{format_count(len(reals), 'real image or video', 'real images or videos')} of "
        f"{format_count(identity_count, 'identity', 'identities')}"
    )
    miss_rate = metadata.calibration.miss_rate or DEFAULT_MISS_RATE
    if len(fakes) >= (min_fake_count := compute_min_sample_size(miss_rate)):
        calibration = calibration.fit_real_threshold(fakes.logit.to_numpy(), miss_rate)
        threshold_set_on += f", and {format_count(len(fakes), 'fake')}"
    elif calibration.real_threshold is None:
        notes.append(
            f"No file will be called real: that threshold needs {min_fake_count} fakes in a directory named fake, "
            f"but got {len(fakes)}."
        )
    elif len(fakes):
        notes.append(f"The `real` threshold is unchanged: it needs {min_fake_count} fakes, but got {len(fakes)}.")
    covers_grey = bool(metadata.out_of_distribution and metadata.out_of_distribution.covers_grey)
    features = [track[0].features for track in reals.observations if track[0].features is not None]
    real_features = metadata.real_features
    if identity_count >= MIN_IDENTITIES_FOR_REAL_FEATURES:
        real_features = RealFeatureDistribution.fit(np.array(features))
    fingerprints = merge_training_fingerprints(metadata, data)
    added_hashes = subtract_rows(fingerprints["seen_pictures"], metadata.seen_pictures)
    updates = fingerprints | {
        "calibration": calibration,
        "threshold_set_on": threshold_set_on,
        "out_of_distribution": OutOfDistribution.fit(collect_texture_features(data), covers_grey),
        "validated_on": torch.tensor(np.union1d(metadata.validated_on, manifest.digest)),
        "validated_pictures": torch.cat([metadata.validated_pictures, added_hashes]),
        "real_features": real_features,
    }
    return metadata.model_copy(update=updates), notes
