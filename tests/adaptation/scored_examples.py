"""Metadata and scored files with Gaussian features, for tests that need no network and no image."""

import numpy as np
import pandas as pd
import torch

from forgery.checkpoints.metadata import Provenance
from forgery.data.cache.prepare import CropDataset
from forgery.data.splits.duplicates import PERCEPTUAL_HASH_COLUMNS
from forgery.detection.calibration import Calibration
from forgery.detection.checkpoint import DetectorMetadata
from forgery.detection.output import Output, to_two_class_logits
from forgery.detection.real_features import RealFeatureDistribution
from forgery.detection.scoring import compute_scores
from forgery.faces.crop import CropConfig
from forgery.inference.prediction import FaceObservation

FEATURE_COUNT = 32
KNOWN_TYPE = np.r_[3, np.zeros(FEATURE_COUNT - 1)]  # the mean features of fakes; the detector's log-odds use feature 0
NEW_TYPE = np.r_[0, np.full(8, 1.8), np.zeros(FEATURE_COUNT - 9)]


def sample_features(rng, count, mean=0):
    return rng.normal(size=(count, FEATURE_COUNT)) + mean


def compute_base_logits(features, slope):
    return (2 * features[:, 0] - 3) / slope


def create_metadata(slope=1, false_alarm_rate=0.05):
    rng = np.random.default_rng(0)
    reals, fakes = sample_features(rng, 2000), sample_features(rng, 2000, KNOWN_TYPE)
    calibration = Calibration(slope).fit_fake_threshold(compute_base_logits(reals, slope), false_alarm_rate, len(reals))
    return DetectorMetadata(
        model={},
        crop=CropConfig(32),
        about=Provenance(model="stub", budget="", trained_on="Gaussian features"),
        seen=torch.zeros(0, dtype=torch.int64),
        seen_pictures=torch.zeros(0, 32, dtype=torch.uint8),
        calibration=calibration.fit_real_threshold(compute_base_logits(fakes, slope), 0.1),
        real_features=RealFeatureDistribution.fit(reals),
    )


def create_scored_files(metadata, real_features, fake_features=()):
    features = np.array([*real_features, *fake_features])
    logits, rows = compute_base_logits(features, metadata.calibration.slope), np.arange(len(features))
    observations = [
        [FaceObservation(np.zeros(4), np.zeros(4), 0, {}, [], np.zeros(7), logit=logit, features=row_features)]
        for logit, row_features in zip(logits, features, strict=True)
    ]
    columns = dict.fromkeys(["digest", "group", "near_duplicate_id", "scope", *PERCEPTUAL_HASH_COLUMNS], rows)
    columns |= dict.fromkeys(["name", "person"], rows.astype(str))
    columns |= {"video": "", "label": (rows >= len(real_features)).astype(int), "observations": observations}
    return CropDataset(pd.DataFrame(columns), [])


def compute_final_scores(metadata, features):
    logits = to_two_class_logits(torch.tensor(compute_base_logits(features, metadata.calibration.slope)))
    scores = compute_scores(Output(logits, features=torch.tensor(features)), metadata)
    return metadata.calibration.to_score(scores["logit"].numpy())
