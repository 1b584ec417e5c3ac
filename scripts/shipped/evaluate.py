"""Print the model card's tables for EVALUATION/test and for the test splits in TRAINING.

python scripts/shipped/evaluate.py RUN EVALUATION TRAINING EDITS

EDITS holds clean/ and one directory per edit, each with the same file names.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scored_files import add_predictions, iter_comparisons, list_labelled_files

import forgery
from forgery.evaluation.metrics import compute_detection_metrics
from forgery.inference.decisions import DecisionRule
from forgery.media.files import list_media_files
from forgery.reports.pages import format_metric

VERDICTS = ["fake", "none", "real"]


def add_verdicts(files: pd.DataFrame, decision_rule: DecisionRule) -> pd.DataFrame:
    """Return `files` with the `score` and `verdict` that `forgery predict` would write."""
    records = list(map(decision_rule.build_record, files.prediction))
    return files.assign(
        score=[record["score"] for record in records], verdict=[record["verdict"] or "none" for record in records]
    )


def count_verdicts(files: pd.DataFrame) -> dict[str, object]:
    return {"files": len(files)} | {verdict: (files.verdict == verdict).mean() for verdict in VERDICTS}


def tabulate_fakes(files: pd.DataFrame) -> pd.DataFrame:
    """Return the AUC and the verdicts for each source of fakes."""
    rows = {}
    for key, is_real, is_fake in iter_comparisons(files):
        scored = files[is_real | is_fake].dropna(subset="score")
        stems = scored.path.map(lambda path: path.stem).to_numpy()  # a fake is resampled with its real
        metrics = compute_detection_metrics(scored.score.to_numpy(), scored.label.to_numpy(), stems)
        rows[key] = {"auc": format_metric(metrics, "auc")} | count_verdicts(files[is_fake])
    return pd.DataFrame.from_dict(rows, orient="index")


def tabulate_reals(files: pd.DataFrame) -> pd.DataFrame:
    """Return the verdicts and the map's mean for each source of reals, and for all real videos."""
    reals = files[files.label == 0]
    rows = {}
    for name, group in [*reals.groupby("source"), ("all videos", reals[reals.is_video])]:
        map_means = [face.map.mean() for prediction in group.prediction for face in prediction.faces]
        rows[name] = count_verdicts(group) | {"map mean": np.mean(map_means)}
    return pd.DataFrame.from_dict(rows, orient="index")


def tabulate_edits(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Return how often each column of `verdicts` keeps, withholds or reverses the verdict in its column `clean`."""
    decided = verdicts[verdicts.clean != "none"]
    edited = decided.drop(columns="clean")
    kept, withheld = edited.eq(decided.clean, axis=0).sum(), edited.eq("none").sum()
    return pd.DataFrame({"kept": kept, "withheld": withheld, "reversed": len(decided) - kept - withheld})


if __name__ == "__main__":
    run, evaluation, training, edits = map(Path, sys.argv[1:])
    detector = forgery.load_detector(run)
    files = add_predictions(list_labelled_files(evaluation / "test", training, "test"), detector)
    files = add_verdicts(files, detector.decision_rule)
    edit_verdicts = {
        directory.name: [result.verdict or "none" for result in detector(list_media_files(directory))]
        for directory in sorted(edits.iterdir())
    }
    for table in (tabulate_fakes(files), tabulate_reals(files), tabulate_edits(pd.DataFrame(edit_verdicts))):
        print(table.round(2).to_string(), end="\n\n")
