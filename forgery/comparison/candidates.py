"""Loading of comparison candidates (runs, directories of runs and external score files) onto one face table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from forgery.comparison.external_scores import (
    AlignedScores,
    align_prediction_records,
    read_csv_scores,
    read_prediction_scores,
)
from forgery.comparison.names import build_candidate_names, build_path_names, build_titles
from forgery.config.relevant import compute_method_key
from forgery.config.settings import parse_settings
from forgery.detection.model_path import PRETRAINED_PATH, resolve_model_path
from forgery.errors import UserError
from forgery.evaluation.videos import compute_frame_votes
from forgery.formats import DETECTOR_TASKS
from forgery.hub.repositories import is_hub_uri
from forgery.protocols import Protocol
from forgery.runs.directory import RunDirectory
from forgery.storage.tables import read_scores

FACE_KEY_COLUMNS = ["digest", "frame", "label", "copy"]  # identifies a face across runs


@dataclass
class Candidate:
    name: str
    scores: np.ndarray  # (seeds, faces) log-odds; NaN for a face that it lacks
    by_video: np.ndarray  # (faces,) whether the score is one for the whole video
    description: str
    caveats: list[str] = field(default_factory=list)
    trained_on: set[int] = field(default_factory=set)  # indices of faces from its training datasets
    runs: list[dict[str, Any]] = field(default_factory=list)  # the metrics.json of each seed
    protocol: Protocol | None = None  # of its runs
    title: str = ""  # its name in LaTeX
    source_names: list[str] = field(default_factory=list)  # of each run, or of its score file
    method_key: str = ""  # equal for runs whose configs differ at most in the seed
    seeds: set[int] = field(default_factory=set)

    def is_other_seed_of(self, other: "Candidate") -> bool:
        return bool(self.method_key) and self.method_key == other.method_key and self.seeds.isdisjoint(other.seeds)


def load_candidates(paths: list[Path], as_given: bool, trust: Sequence[str]) -> tuple[pd.DataFrame, list[Candidate]]:
    """Return all faces that any run scored, and the candidates in `paths` order. Seeds of one config are merged."""
    groups: dict[object, list[Path]] = defaultdict(list)
    for path in dict.fromkeys(expanded_path for input_path in paths for expanded_path in _expand_path(input_path)):
        groups[path if path.is_file() else _compute_group_key(path, groups)].append(path)
    members = list(groups.values()) if len(groups) > 1 else [[run] for runs in groups.values() for run in runs]
    tables = {run: _read_scores_with_digests(run, trust) for runs in members for run in runs if run.is_dir()}
    if not tables or len(members) < 2:
        raise UserError(
            "A comparison needs two different candidates, including a run to provide the labels; "
            f"got {len(members)} in paths={list(map(str, paths))}."
        )
    frame_tables = [table for run, table in tables.items() if not _is_clip_run(RunDirectory(run))]
    faces = pd.concat(frame_tables or tables.values()).drop_duplicates(FACE_KEY_COLUMNS)
    faces = faces[[*FACE_KEY_COLUMNS, "dataset", "name", "person", "video"]].reset_index(drop=True)
    candidates, names = [], build_candidate_names(members)
    for name, runs in zip(names, members, strict=True):
        if runs[0] == PRETRAINED_PATH:
            candidates.append(_score_with_shipped_detector(name, faces, list(tables), trust))
        elif runs[0].suffix.lower() == ".jsonl":
            candidates.append(
                _build_external_candidate(
                    name, read_prediction_scores(runs[0], faces), "each file's score from `forgery predict`"
                )
            )
        elif runs[0].is_file():
            candidates.append(
                _build_external_candidate(
                    name, read_csv_scores(runs[0], faces, as_given), f"the scores in {runs[0].name}"
                )
            )
        else:
            candidates.append(
                _build_run_candidate(name, [RunDirectory(run) for run in runs], [tables[run] for run in runs], faces)
            )
    path_names = build_path_names([path for runs in members for path in runs])
    return faces, [
        replace(candidate, title=title, source_names=[path_names[path] for path in runs])
        for candidate, title, runs in zip(candidates, build_titles(members, names), members, strict=True)
    ]


def _read_scores_with_digests(run: Path, trust: Sequence[str]) -> pd.DataFrame:
    scores = read_scores(run / "scores.csv")
    if "digest" not in scores:  # before format version 3, so the run's data is read again
        from forgery.engine.scored_faces import ScoredFaces

        try:
            scores["digest"] = ScoredFaces(RunDirectory(run), trust).data.manifest.digest
        except UserError as error:
            raise UserError(
                f"{run} is from an earlier release, and can be paired only while its dataset exists: {error}"
            ) from error
    return scores.assign(copy=scores.groupby(FACE_KEY_COLUMNS[:-1]).cumcount())


def _is_clip_run(run: RunDirectory) -> bool:
    return bool(run.read_config()["input"]["frames"] > 1)


def _build_run_candidate(
    name: str, runs: list[RunDirectory], tables: list[pd.DataFrame], faces: pd.DataFrame
) -> Candidate:
    """Align the `tables` of `runs` to `faces`. Clips match no single frame, so clip models are aligned by video."""
    by_video, metrics = _is_clip_run(runs[0]), [run.read_metrics() for run in runs]
    key = ["digest", "label"] if by_video else FACE_KEY_COLUMNS
    protocol = runs[0].read_config()["protocol"]
    means = (_average_logits(table, key, protocol if by_video else "forgery") for table in tables)
    aligned_tables = [faces[key].merge(table, "left", key) for table in means]
    provenance = metrics[0]["about"]
    description = "; ".join(
        filter(None, [*map(provenance.get, ("model", "method", "budget")), f"trained on {provenance['trained on']}"])
    )
    caveats = [
        caveat["text"]
        for seed_result in metrics
        for caveat in seed_result["caveats"]
        if caveat["kind"] != "no_threshold"
    ]
    trained_on = set(np.flatnonzero(aligned_tables[0].dataset.isin(metrics[0]["trained_on"])).tolist())
    logits = np.array([seed_result.logit for seed_result in aligned_tables])
    settings = [parse_settings(run.read_config()) for run in runs]
    return Candidate(
        name,
        logits,
        np.full(len(faces), by_video),
        description,
        caveats,
        trained_on,
        metrics,
        protocol,
        method_key=compute_method_key(settings[0]),
        seeds={run_settings.seed for run_settings in settings},
    )


def _average_logits(scores: pd.DataFrame, key: list[str], protocol: Protocol) -> pd.DataFrame:
    """Return the logit of each `key` group, aggregated as `protocol` aggregates a video."""
    votes = scores.assign(logit=compute_frame_votes(scores.logit.to_numpy(), protocol))
    means = votes.groupby(key, as_index=False).agg({"logit": "mean", "dataset": "first"})
    return means.assign(logit=logit(means.logit.clip(1e-300, 1 - 1e-16))) if protocol == "deepfakebench" else means


def _build_external_candidate(name: str, aligned: AlignedScores, description: str) -> Candidate:
    caveat = "Whether it has trained on these faces was not checked."
    return Candidate(name, aligned.logits[None], aligned.by_video, description, [caveat])


def _score_with_shipped_detector(name: str, faces: pd.DataFrame, runs: list[Path], trust: Sequence[str]) -> Candidate:
    """Score the test files of `runs`, excluding those that overlap the shipped detector's training data."""
    import forgery
    from forgery.console import track_progress
    from forgery.data.splits.assign import compute_split_groups
    from forgery.data.splits.training_fingerprints import TrainingFingerprints
    from forgery.detection.checkpoint import load_detector_checkpoint
    from forgery.engine.scored_faces import ScoredFaces
    from forgery.inference.batch import score_files

    test_files = pd.concat([ScoredFaces(RunDirectory(run), trust).data.manifest for run in runs], ignore_index=True)
    test_files = test_files.drop_duplicates("digest", ignore_index=True).assign(
        near_duplicate_id=lambda files: files.index
    )
    is_seen = TrainingFingerprints.from_metadata(load_detector_checkpoint(PRETRAINED_PATH)[0]).find_seen_groups(
        test_files.assign(group=compute_split_groups(test_files))
    )
    detector, paths = forgery.load_detector(PRETRAINED_PATH, fast=False), list(map(Path, test_files.path[~is_seen]))
    files = track_progress(
        (file for batch in score_files(detector, paths, "auto") for file in batch), "Predicting", len(paths)
    )
    aligned = align_prediction_records(
        (detector.build_record(file.prediction) | file.content_hashes for file in files), faces
    )
    caveats = [f"{is_seen.sum()} files are left out, as it has seen them or copies of them."] if is_seen.any() else []
    return Candidate(
        name, aligned.logits[None], aligned.by_video, "the shipped detector, as `forgery predict` runs it", caveats
    )


def _expand_path(path: Path) -> list[Path]:
    if is_hub_uri(path) or path.suffix.lower() == ".safetensors":
        raise UserError(
            f"{path} has no test scores. Test it: python -m forgery.run stage=test checkpoint={path} data=..."
        )
    if resolve_model_path(path) == PRETRAINED_PATH:
        return [PRETRAINED_PATH]
    if (path / "predictions.jsonl").is_file():
        return [path.absolute() / "predictions.jsonl"]
    if path.is_file() and path.suffix != ".ckpt":
        return [path.absolute()]
    if (run_directory := RunDirectory.from_path(path, ["best.ckpt"])).is_started:  # scores.csv is of best.ckpt
        if (task := run_directory.read_metrics()["task"]) not in DETECTOR_TASKS:
            raise UserError(f"{path} is not a detector's run: expected task=detector, got task={task}")
        return [run_directory.path]
    nested_runs = (RunDirectory(file.parent) for file in sorted(path.absolute().rglob("run.json")))
    runs = [
        run
        for run in nested_runs
        if run.is_finished and ".superseded" not in run.path.relative_to(path.absolute()).parts
    ]
    if not (detectors := [run.path for run in runs if run.read_metrics()["task"] in DETECTOR_TASKS]):
        raise UserError(f"{path} is not a score file, and contains no finished run with task=detector")
    return sorted(detectors, key=lambda run: len(run.parts))  # seed 0 has the shortest path


def _compute_group_key(run: Path, groups: dict[object, list[Path]]) -> object:
    """Return the method key of `run`, or `run` itself if its seed is already in `groups`, so it is compared."""
    settings = parse_settings(RunDirectory(run).read_config())
    key = compute_method_key(settings)
    return (
        run
        if any(RunDirectory(grouped_run).read_config()["seed"] == settings.seed for grouped_run in groups.get(key, []))
        else key
    )
