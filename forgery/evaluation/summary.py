"""Summaries of per-face scores, following Tables 3, 6 and 7 of the detection paper."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from forgery.evaluation.comparison import compute_paired_differences
from forgery.evaluation.maps import MAP_METRICS, PIXEL_METRICS
from forgery.evaluation.metrics import Roc, compute_detection_metrics, compute_mean_metrics, mark_metric_missing
from forgery.evaluation.videos import aggregate_by_video, compute_frame_votes
from forgery.protocols import Protocol

SubsetSummariser = Callable[[pd.DataFrame], dict[str, Any]]  # faces -> further metrics


def summarise_scores(
    scores: pd.DataFrame,
    threshold: float | None,
    protocol: Protocol = "forgery",
    summarise_custom: SubsetSummariser = lambda faces: {},
    breakdown: Mapping[str, pd.Series] = MappingProxyType({}),
) -> dict[str, Any]:
    """Return the test metrics of `scores`: `video_*` metrics per video, and all others per face.

    `breakdown` has further columns, by whose values the metrics are divided under `by_column`.
    """
    scores = _add_unit_and_vote_columns(scores, protocol)
    fakes = scores.label == 1
    summary = _compute_pooled_and_by_dataset(
        scores, lambda subset: _summarise_dataset(subset, threshold) | summarise_custom(subset)
    )
    summary["by_kind"] = _summarise_fake_groups(scores, "kind", summarise_custom)
    if "family" in scores and scores.family[fakes].ne("").any():
        summary["by_family"] = _summarise_fake_groups(scores, "family", summarise_custom)
    if breakdown:
        summary["by_column"] = {
            name: _summarise_column(scores, values, threshold, summarise_custom) for name, values in breakdown.items()
        }
    if "map_mean" not in scores:
        return summary | mark_metric_missing("maps", "the detector has no attention map")
    by_map = scores.assign(logit=scores.map_mean, vote=scores.map_mean)
    summary["map_as_score"] = _compute_pooled_and_by_dataset(
        by_map, lambda subset: _compute_face_metrics(subset) | _compute_video_metrics(subset)
    )
    if not scores.has_mask[fakes].any():
        return summary | mark_metric_missing("maps", "no fake has a mask")
    subsets = {"real": ~fakes, "fake": fakes, "partial": fakes & ~scores.whole, "complete": fakes & scores.whole}
    summary["maps"] = {name: _summarise_maps(scores[rows]) for name, rows in subsets.items()} | {
        "all": _summarise_maps(scores)
    }
    return summary


def compute_aucs(scores: pd.DataFrame, protocol: Protocol) -> dict[str, Any]:
    """Return `auc` and `video_auc`, pooled and by dataset, without intervals."""

    def compute_level_aucs(subset: pd.DataFrame) -> dict[str, Any]:
        levels = {"auc": subset, "video_auc": aggregate_by_video(subset)}
        return {
            name: Roc(rows.logit.to_numpy(), rows.label.to_numpy()).auc if rows.label.nunique() == 2 else None
            for name, rows in levels.items()
        }

    return _compute_pooled_and_by_dataset(_add_unit_and_vote_columns(scores, protocol), compute_level_aucs)


def _add_unit_and_vote_columns(scores: pd.DataFrame, protocol: Protocol) -> pd.DataFrame:
    """Add `unit`, the bootstrap's resampling unit, and `vote`, the value averaged over a video's frames."""
    units = scores.groupby(["dataset", "person"]).ngroup()
    return scores.assign(unit=units, vote=compute_frame_votes(scores.logit.to_numpy(), protocol))


def _summarise_column(
    scores: pd.DataFrame, values: pd.Series, threshold: float | None, summarise_custom: SubsetSummariser
) -> dict[str, Any]:
    """Evaluate the faces of each of `values`. Fakes whose value no real has are compared with their datasets' reals."""
    summary = {}
    for value, subset in scores[values != ""].groupby(values):
        has_reals = (subset.label == 0).any()
        faces = subset if has_reals else pd.concat([_select_reference_reals(subset, scores), subset])
        summary[value] = (
            _compute_face_metrics(faces)
            | _compute_video_metrics(faces)
            | _compute_threshold_metrics(subset, threshold)
            | _summarise_maps(subset[subset.label == 1])
            | summarise_custom(faces)
            | {"reals_from": "" if has_reals else ", ".join(faces.dataset[faces.label == 0].unique())}
        )
    return summary


def _summarise_fake_groups(scores: pd.DataFrame, column: str, summarise_custom: SubsetSummariser) -> dict[str, Any]:
    """Evaluate the fakes of each value of `column` against the reals of the same dataset.

    A value that occurs in several datasets is keyed as `<dataset>/<value>`.
    """
    fakes, summary = scores[(scores.label == 1) & (scores[column] != "")], {}
    for name, group in fakes.groupby(column):
        for dataset, subset in group.groupby("dataset", sort=False):
            reals_and_fakes = pd.concat([_select_reference_reals(subset, scores), subset])
            metrics = (
                _compute_face_metrics(reals_and_fakes)
                | _compute_video_metrics(reals_and_fakes)
                | _summarise_maps(subset)
                | summarise_custom(reals_and_fakes)
            )
            metrics["reals_from"] = ", ".join(reals_and_fakes.dataset[reals_and_fakes.label == 0].unique())
            summary[name if group.dataset.nunique() == 1 else f"{dataset}/{name}"] = metrics
    return summary


def summarise_verdicts(files: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Return, by dataset, the verdict counts per class and the AUC of the scores in `files`."""
    summary = {}
    for dataset, subset in files.groupby("dataset", sort=False):
        scored, verdicts = subset.dropna(subset="score"), subset.verdict.fillna("none")
        counts = {
            f"n_{name}_{outcome}": int(((subset.label == label) & (verdicts == verdict)).sum())
            for label, name in enumerate(["real", "fake"])
            for verdict, outcome in [("real", "called_real"), ("fake", "called_fake"), ("none", "without_verdict")]
        }
        metrics = compute_detection_metrics(scored.score.to_numpy(), scored.label.to_numpy(), scored.person.to_numpy())
        summary[dataset] = counts | {name: value for name, value in metrics.items() if name.startswith("auc")}
    return summary


def compare_with_parent(scores: pd.DataFrame, parent_logits: np.ndarray) -> dict[str, Any]:
    """Return, by dataset, the metrics of `parent_logits` and the AUC gain of the fine-tuned `scores`."""
    summary = {}
    for dataset, subset in scores.assign(parent=parent_logits).groupby("dataset", sort=False):
        if subset.label.nunique() == 2:
            labels, identities = subset.label.to_numpy(), subset.person.to_numpy()
            [gain] = compute_paired_differences(
                [subset.logit.to_numpy()[None], subset.parent.to_numpy()[None]], labels, identities
            )
            summary[dataset] = compute_detection_metrics(subset.parent.to_numpy(), labels, identities)
            summary[dataset] |= {"gain": gain.difference, "gain_interval": gain.interval}
    return summary


def _compute_pooled_and_by_dataset(
    scores: pd.DataFrame, compute_metrics: Callable[[pd.DataFrame], dict[str, Any]]
) -> dict[str, Any]:
    """Apply `compute_metrics` to all `scores` and to each dataset. A single dataset is evaluated once."""
    pooled, datasets = compute_metrics(scores), scores.groupby("dataset", sort=False)
    return pooled | {
        "by_dataset": {
            name: compute_metrics(subset) if len(datasets) > 1 else dict(pooled) for name, subset in datasets
        }
    }


def _summarise_dataset(scores: pd.DataFrame, threshold: float | None) -> dict[str, Any]:
    metrics = (
        _compute_face_metrics(scores) | _compute_video_metrics(scores) | _compute_threshold_metrics(scores, threshold)
    )
    if metrics["auc"] is not None:
        metrics["roc"] = Roc(scores.logit.to_numpy(), scores.label.to_numpy()).sample_curve()
    return metrics


def _select_reference_reals(fakes: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """Return the reals from the datasets of `fakes` to avoid domain shift, or all reals if there are none."""
    reals = scores[scores.label == 0]
    same_dataset_reals = reals[reals.dataset.isin(fakes.dataset.unique())]
    return reals if same_dataset_reals.empty else same_dataset_reals


def _compute_face_metrics(scores: pd.DataFrame) -> dict[str, Any]:
    return compute_detection_metrics(scores.logit.to_numpy(), scores.label.to_numpy(), scores.unit.to_numpy())


def _compute_video_metrics(scores: pd.DataFrame) -> dict[str, Any]:
    if (videos := aggregate_by_video(scores)).empty:
        return mark_metric_missing("video_auc", "the data has no videos")
    return {f"video_{name}": value for name, value in _compute_face_metrics(videos).items()}


def _compute_threshold_metrics(scores: pd.DataFrame, threshold: float | None) -> dict[str, Any]:
    """Return the false alarm rate and the detection rate at the checkpoint's `threshold`."""
    result: dict[str, Any] = {}
    for name, label in [("false_alarm_rate", 0), ("detection_rate", 1)]:
        rows = scores[scores.label == label]
        if threshold is None or rows.empty:
            result |= mark_metric_missing(
                name, "this class is absent" if rows.empty else "too few validation identities for a threshold"
            )
        else:
            result |= _compute_column_means(rows.assign(**{name: rows.score > threshold}), [name])
    return result


def _summarise_maps(scores: pd.DataFrame) -> dict[str, Any]:
    if "map_mean" not in scores:
        return {}
    masked = scores[scores.has_mask]
    # IoU and cosine are undefined for reals, and so for any subset that contains reals.
    names = ["iinc", "pbca"] if (masked.label == 0).any() else list(MAP_METRICS)
    result = {"n_masks": len(masked)} | _compute_column_means(masked, names)
    for name in sorted(set(MAP_METRICS) - result.keys()):
        result |= mark_metric_missing(name, "not defined for reals" if name not in names else "no face here has a mask")
    if "pixel_auc" in scores:
        result |= _compute_column_means(masked, list(PIXEL_METRICS))
        for name in sorted(set(PIXEL_METRICS) - result.keys()):
            result |= mark_metric_missing(name, "no mask here has both forged and unchanged pixels")
    return result


def _compute_column_means(scores: pd.DataFrame, names: list[str]) -> dict[str, Any]:
    return compute_mean_metrics({name: scores[name].to_numpy(float) for name in names}, scores.unit.to_numpy())
