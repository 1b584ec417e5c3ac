"""Aggregation of frame scores into video scores."""

import numpy as np
import pandas as pd
from scipy.special import expit

from forgery.protocols import Protocol


def compute_frame_votes(logits: np.ndarray, protocol: Protocol) -> np.ndarray:
    """Return the per-frame values that `protocol` averages: probabilities for deepfakebench, otherwise `logits`."""
    return expit(logits.astype(float)) if protocol == "deepfakebench" else logits


def aggregate_by_video(faces: pd.DataFrame) -> pd.DataFrame:
    """Return one row per video in `faces`, with the mean `vote` as its `logit`."""
    frames = faces[faces.video != ""].groupby(["dataset", "label", "video"])
    return frames.agg(logit=("vote", "mean"), unit=("unit", "first")).reset_index()
