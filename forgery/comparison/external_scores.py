"""Alignment of external scores (a CSV file or predictions.jsonl) to the faces that the runs scored."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from forgery.data.readers.tables import read_rows
from forgery.errors import UserError
from forgery.evaluation.metrics import Roc
from forgery.storage.files import compute_content_digest

MAX_INVERTED_AUC = 0.25
MIN_INVERSION_CHECK_FACES = 10
LABELS = {"0": 0, "real": 0, "1": 1, "fake": 1}


class AlignedScores(NamedTuple):
    logits: np.ndarray  # for each face; NaN where there is none
    by_video: np.ndarray  # whether the score is one for the whole video


def read_prediction_scores(path: Path, faces: pd.DataFrame) -> AlignedScores:
    try:
        records = [json.loads(text) for text in path.read_text(encoding="utf-8").splitlines()]
        aligned = align_prediction_records(records, faces)
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is not a predictions.jsonl from `forgery predict`: {error!r}") from error
    if np.isnan(aligned.logits).all():
        raise UserError(
            f"No file in {path} has the content of one that the runs scored: "
            "expected at least one matching content digest, got 0"
        )
    return aligned


def align_prediction_records(records: Iterable[dict[str, Any]], faces: pd.DataFrame) -> AlignedScores:
    """Assign each record's score to the `faces` with the same content digest."""
    scored = [record for record in records if record["score"] is not None]
    score_by_digest = {
        int(record.get("digest") or compute_content_digest(record["path"])): record["score"] for record in scored
    }
    is_blend = faces.groupby("digest").label.transform("nunique").gt(1) & (faces.label == 1)  # made from a real's file
    scores = np.array([score_by_digest.get(digest, np.nan) for digest in faces.digest.tolist()])
    return AlignedScores(
        _to_log_odds(np.where(is_blend, np.nan, scores)), faces.duplicated(["digest", "label"], keep=False).to_numpy()
    )


def read_csv_scores(path: Path, faces: pd.DataFrame, as_given: bool) -> AlignedScores:
    """Align the CSV at `path` to `faces`. `name` is a path as in scores.csv, or a video's name or stem."""
    rows_by_name, csv_rows = _index_rows_by_name(faces), read_rows(path, ["name", "score"])
    dataset, frame, file, video, label = (
        faces[key].to_numpy() for key in ("dataset", "frame", "name", "video", "label")
    )
    scores, by_video = np.full(len(faces), np.nan), np.zeros(len(faces), bool)
    matches_by_offset = [0, 0]  # how many rows match if frames are counted from 0, and from 1
    for line_number, cells in csv_rows:
        location, name = f"{path}, line {line_number}", cells["name"].removeprefix("'").replace("\\", "/")
        rows = [row for row in _find_rows(name, rows_by_name) if cells.get("dataset", "") in ("", dataset[row])]
        if len({(dataset[row], label[row], video[row] or file[row]) for row in rows}) > 1:
            raise UserError(f"{location}: {name} names several files. Give its path as in scores.csv, and its dataset.")
        if rows and LABELS.get(cells.get("label", "").lower(), label[rows[0]]) != label[rows[0]]:
            raise UserError(
                f"{location}: its label for {name} contradicts the runs' label {label[rows[0]]} (fake is 1)."
            )
        if cells.get("frame"):
            frame_index = _parse_number(cells["frame"], location)
            for offset in (0, 1):
                matches_by_offset[offset] += any(frame[row] + offset == frame_index for row in rows)
            rows = [row for row in rows if frame[row] == frame_index]
        if not np.isnan(scores[rows]).all():
            raise UserError(f"{location}: {name} has a score already. A video's frames need the column `frame`.")
        scores[rows] = _parse_number(cells["score"], location) if cells["score"] else np.nan
        by_video[rows] = len(rows) > 1
    if matches_by_offset[1] > matches_by_offset[0]:
        raise UserError(
            f"{path} seems to count frames from 1. Frame indices start at 0: subtract 1 in the column `frame`."
        )
    if np.isnan(scores).all():
        raise UserError(f"No name in {path} is one that the runs scored, such as {file[0]}")
    logits = _normalise_scores(scores, path)
    if not as_given:
        _validate_score_direction(logits, faces, path)
    return AlignedScores(logits, by_video)


def _index_rows_by_name(faces: pd.DataFrame) -> dict[str, list[int]]:
    rows_by_name = defaultdict(list)
    for row, (file, video) in enumerate(zip(faces.name, faces.video, strict=True)):
        for alias in {file.replace("\\", "/"), video, PurePosixPath(video).name, PurePosixPath(video).stem} - {""}:
            rows_by_name[alias].append(row)
    return rows_by_name


def _find_rows(name: str, rows_by_name: dict[str, list[int]]) -> list[int]:
    """Return the rows of the longest indexed suffix of `name`, so C:/data/real/a.png matches real/a.png."""
    parts = PurePosixPath(name).parts
    return next(
        (rows_by_name[suffix] for start in range(len(parts)) if (suffix := "/".join(parts[start:])) in rows_by_name), []
    )


def _normalise_scores(scores: np.ndarray, path: Path) -> np.ndarray:
    """Convert probabilities to log-odds, which are averaged per video. Negative `scores` imply log-odds."""
    valid_scores = scores[~np.isnan(scores)]
    if (valid_scores == -1).any() and (valid_scores[valid_scores != -1] >= 0).all() and len(set(valid_scores)) > 2:
        raise UserError(f"{path} has scores of -1, which appear to mark missing values. Leave those cells empty.")
    if valid_scores.min() >= 0 and valid_scores.max() > 1:
        raise UserError(
            f"The scores in {path} reach {valid_scores.max():g}. Give probabilities from 0 to 1, or log-odds."
        )
    return _to_log_odds(scores) if valid_scores.min() >= 0 else scores


def _validate_score_direction(logits: np.ndarray, faces: pd.DataFrame, path: Path) -> None:
    scored = faces.assign(logit=logits).dropna(subset="logit")
    parts = [subset for _, subset in scored.groupby("dataset") if subset.label.nunique() == 2]
    aucs = [Roc(subset.logit.to_numpy(), subset.label.to_numpy()).auc for subset in parts]
    if len(scored) >= MIN_INVERSION_CHECK_FACES and aucs and max(aucs) < MAX_INVERTED_AUC:
        raise UserError(
            f"The scores in {path} look inverted: their AUC is {max(aucs):.2f}. A higher score must mean fake. "
            "If they do mean that, add --as-given."
        )


def _to_log_odds(scores: np.ndarray) -> np.ndarray:
    return np.log(scores + 1e-17) - np.log(1 - scores + 1e-17)


def _parse_number(text: str, location: str) -> float:
    try:
        number = float(text.replace(",", "."))  # semicolon-separated files use decimal commas
    except ValueError as error:
        raise UserError(f"{location}: {text!r} is not a number. Expected a probability or log-odds.") from error
    if not np.isfinite(number):
        raise UserError(f"{location}: {text} is no score: it must be finite. Leave missing scores empty.")
    return number
