"""Join the two outputs of a `model=two_kinds` run, set its thresholds, and write it without its frozen weights.

python scripts/shipped/calibrate.py RUN EVALUATION TRAINING PHOTOS OUTPUT.ckpt

It fits to EVALUATION/dev and to the val splits in TRAINING. RUN must have no `logit_transform` yet.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.optimize import minimize
from scipy.special import logsumexp
from scored_files import add_predictions, iter_comparisons, list_labelled_files

import forgery
from forgery.detection.calibration import Calibration
from forgery.detection.checkpoint import DetectorMetadata, load_detector_checkpoint, save_compact_checkpoint
from forgery.detection.methods.two_kinds import IDENTITY_TRANSFORM
from forgery.detection.out_of_distribution import OutOfDistribution
from forgery.detection.real_features import RealFeatureDistribution
from forgery.inference.decisions import get_track_flags
from forgery.inference.prediction import FaceObservation
from forgery.media.files import list_media_files
from forgery.storage.files import compute_content_digest, compute_stable_hash

FALSE_ALARM_RATE, MISS_RATE = 0.02, 0.1
MAX_FILES_PER_SOURCE = 60  # of each class, for the fake threshold and the distributions of textures and features


def split_logit(face: FaceObservation) -> np.ndarray:
    """Return the (edited, generated) logits of `face`, from their logsumexp and their difference."""
    assert face.generated is not None
    return face.logit - np.logaddexp(0, [face.generated, -face.generated])


def select_main_tracks(files: pd.DataFrame) -> pd.DataFrame:
    """Add `track`, the longest track of each of `files`, and `is_flagged`. Drop the files without a face."""
    tracks = [max(prediction.tracks.values(), key=len, default=[]) for prediction in files.prediction]
    flags = [
        get_track_flags(track, prediction.frame_count)
        for track, prediction in zip(tracks, files.prediction, strict=True)
    ]
    files = files.assign(track=tracks, is_flagged=[bool(set(names) - {"unfamiliar"}) for names in flags])
    files = files[files.track.map(len) > 0]
    return files.sort_values("path", key=lambda paths: paths.map(lambda path: compute_stable_hash(path.name)))


def compute_file_weights(files: pd.DataFrame) -> np.ndarray:
    """Return weights that are equal for both classes, for each family of fakes, and for each source within one."""
    source_sizes = files.groupby(["family", "source"]).label.transform("size")
    source_counts = files.groupby("family").source.transform("nunique")
    family_counts = files.groupby("label").family.transform("nunique")
    return (1 / source_sizes / source_counts / family_counts).to_numpy()


def fit_logit_transform(files: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the `logit_transform` for `files`, and each file's mean logit under it.

    The loss has two terms. Cross-entropy over all sources calibrates each output against reals of every source, and a
    pairwise loss within each source approximates its AUC.
    """
    face_logits = np.array([[*split_logit(face), 1] for track in files.track for face in track])
    face_counts = files.track.map(len).to_numpy()
    file_indices = np.repeat(np.arange(len(files)), face_counts)
    weights, signs = compute_file_weights(files), 2 * files.label.to_numpy() - 1
    comparisons = [(is_real, is_fake) for _, is_real, is_fake in iter_comparisons(files)]

    def compute_file_logits(coefficients: np.ndarray) -> np.ndarray:
        return np.bincount(file_indices, logsumexp(face_logits @ coefficients.reshape(2, 3).T, axis=1)) / face_counts

    def compute_loss(coefficients: np.ndarray) -> float:
        logits = compute_file_logits(coefficients)
        pair_losses = [
            np.logaddexp(0, logits[is_real] - logits[is_fake, None]).mean() for is_real, is_fake in comparisons
        ]
        return float(weights @ np.logaddexp(0, -signs * logits) + np.mean(pair_losses))

    coefficients = minimize(compute_loss, np.ravel(IDENTITY_TRANSFORM)).x.round(3)
    return coefficients.reshape(2, 3), compute_file_logits(coefficients)


def calibrate_metadata(metadata: DetectorMetadata, files: pd.DataFrame) -> DetectorMetadata:
    """Return `metadata` with a logit transform, thresholds and reference distributions fitted to `files`."""
    files = select_main_tracks(files)
    logit_transform, logits = fit_logit_transform(files)
    files = files.assign(logit=logits)[~files.is_flagged]
    reference = files.groupby(["source", "label"]).head(MAX_FILES_PER_SOURCE)
    reals, fakes = reference[reference.label == 0], files[files.label == 1]
    # The transform's own loss has calibrated the logits, so the slope and offset keep their defaults.
    calibration = Calibration().fit_fake_threshold(reals.logit.to_numpy(), FALSE_ALARM_RATE, len(reals))
    real_logit = np.quantile(fakes.logit, MISS_RATE, weights=compute_file_weights(fakes), method="inverted_cdf")
    digests = list(map(compute_content_digest, files.path))
    updates = {
        "model": metadata.model | {"logit_transform": logit_transform.tolist()},
        "calibration": replace(
            calibration, miss_rate=MISS_RATE, real_threshold=float(calibration.to_score(real_logit))
        ),
        "threshold_set_on": f"{len(reals)} real images or videos, and {len(fakes)} fakes",
        "out_of_distribution": OutOfDistribution.fit((track[0].texture for track in reference.track), True),
        "real_features": RealFeatureDistribution.fit(np.array([track[0].features for track in reals.track])),
        "seen": torch.tensor(np.union1d(metadata.seen, digests)),
        "validated_on": torch.tensor(np.union1d(metadata.validated_on, digests)),
    }
    return metadata.model_copy(update=updates)


def add_seen_photos(metadata: DetectorMetadata, photos: Path, training: Path) -> DetectorMetadata:
    """Mark as seen the images in `photos` that have a reframed copy in a train or val split of `training`."""
    directories = [training / name / split for name in ("ciplab", "ffhq") for split in ("train", "val")]
    seen_stems = {path.stem for directory in directories for path in list_media_files(directory)}
    digests = [compute_content_digest(path) for path in list_media_files(photos) if path.stem in seen_stems]
    return metadata.model_copy(update={"seen": torch.tensor(np.union1d(metadata.seen, digests))})


if __name__ == "__main__":
    run, evaluation, training, photos, output_path = map(Path, sys.argv[1:])
    metadata, state_dict = load_detector_checkpoint(run)
    if "logit_transform" in metadata.model:
        sys.exit(f"{run} already has a logit_transform. Expected the checkpoint of a training run.")
    files = add_predictions(list_labelled_files(evaluation / "dev", training, "val"), forgery.load_detector(run))
    save_compact_checkpoint(
        add_seen_photos(calibrate_metadata(metadata, files), photos, training), state_dict, output_path
    )
