"""A table of labelled files with a detector's predictions, for calibrate.py and evaluate.py."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from forgery.console import track_progress
from forgery.inference.batch import score_files
from forgery.inference.detector import Detector
from forgery.media.files import is_video, list_media_files

FRAME_COUNT = 8  # per video
FAMILIES = {
    "generated": "generated",
    "ffhq": "generated",
    "portraits": "generated",
    "ciplab": "composite",
    "uadfv": "swap",
    "inswapper": "swap",
    "dfdc": "swap",
    "lipsync": "lip-sync",
    "talking_heads": "talking head",
    "ffpp": "reenactment",
}


def list_labelled_files(evaluation_split: Path, training: Path, training_split: str) -> pd.DataFrame:
    """Return a row for each file in `evaluation_split`/SOURCE and in `training`/SOURCE/`training_split`."""
    roots = {root.name: root for root in evaluation_split.iterdir()}
    roots |= {root.name: root / training_split for root in training.iterdir()}
    return pd.DataFrame(
        describe_file(path, source) for source in sorted(roots) for path in list_media_files(roots[source])
    )


def describe_file(path: Path, source: str) -> dict[str, object]:
    is_fake = path.parent.name != "real"
    return {
        "path": path,
        "source": source,
        "label": int(is_fake),
        "fake_type": path.parent.name if is_fake else "",
        "family": FAMILIES[source] if is_fake else "",
        "is_video": is_video(path),
    }


def iter_comparisons(files: pd.DataFrame) -> Iterator[tuple[tuple[str, str], np.ndarray, np.ndarray]]:
    """Yield the (family, name) of each source of fakes in `files`, a mask of its reals, and a mask of its fakes.

    A source without reals is compared with all real photographs. Each fake type of `portraits` counts as a source.
    """
    is_real = files.label == 0
    names = files.source.mask(files.source == "portraits", files.fake_type)
    for key, fakes in files[~is_real].groupby(["family", names]):
        is_source_real = is_real & (files.source == fakes.source.iloc[0])
        if not is_source_real.any():
            is_source_real = is_real & ~files.is_video & (files.source != "dfdc")
        yield key, is_source_real.to_numpy(), files.index.isin(fakes.index)


def add_predictions(files: pd.DataFrame, detector: Detector) -> pd.DataFrame:
    """Return `files` with the column `prediction`."""
    results = (result for batch in score_files(detector, list(files.path), FRAME_COUNT) for result in batch)
    return files.assign(prediction=[result.prediction for result in track_progress(results, "Scoring", len(files))])
