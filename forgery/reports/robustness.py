"""AUC against the strength of each degradation, for one run or for the candidates of a comparison."""

from collections import defaultdict
from functools import partial
from typing import Any

import pandas as pd

from forgery.reports.pages import Plot
from forgery.reports.plots import render_plot

UNIT_BY_METRIC = {"auc": "frame", "video_auc": "video"}


def format_robustness_lines(degradation: str, level: float, aucs: dict[str, Any]) -> list[str]:
    """Format `aucs`, a result of `compute_aucs`, with one line per dataset that has both reals and fakes."""
    datasets = {name: values for name, values in aucs["by_dataset"].items() if values["auc"] is not None}
    return [
        f"robustness on {name}, {degradation} {level:g}: AUC {values['auc']:.3f}"
        + ("" if values["video_auc"] is None else f"; by video {values['video_auc']:.3f}")
        for name, values in (datasets or {f"{', '.join(aucs['by_dataset'])} pooled": aucs}).items()
    ]


def plot_robustness(candidates: dict[str, list[dict[str, Any]]]) -> list[Plot]:
    """Return one plot per dataset and degradation. `candidates` maps each name to the metrics.json of each seed."""
    points: dict[tuple[str, str], list[tuple[str, str, str, float]]] = defaultdict(list)
    for candidate, metrics in (
        (candidate, metrics) for candidate, seed_metrics in candidates.items() for metrics in seed_metrics
    ):
        for degradation, curve in metrics.get("robustness", {}).items():
            # Before format version 3, only the pooled AUC by frame was stored.
            for dataset, auc_lists in curve.get("by_dataset", {"": curve}).items():
                clean_metrics = metrics["test"].get("by_dataset", {}).get(dataset, metrics["test"])
                levels = ["none", *(f"{level:g}" for level in curve["level"])]
                points[dataset, degradation] += [
                    (candidate, unit, level, auc)
                    for name, unit in UNIT_BY_METRIC.items()
                    for level, auc in zip(levels, [clean_metrics.get(name), *auc_lists.get(name, [])], strict=False)
                    if auc is not None and name in auc_lists
                ]
    tables = {
        key: pd.DataFrame(rows, columns=["candidate", "unit", "level", "auc"]) for key, rows in points.items() if rows
    }
    return [render_plot(partial(_draw_auc_curves, *key, table, list(candidates)), 4.6) for key, table in tables.items()]


def _draw_auc_curves(dataset: str, degradation: str, points: pd.DataFrame, candidates: list[str], axes: Any) -> None:
    for (candidate, unit), curve in points.groupby(["candidate", "unit"], sort=False):
        means = curve.groupby("level", sort=False).auc.mean()
        style = {
            "color": f"C{candidates.index(str(candidate))}",
            "linestyle": "-" if unit == "frame" else "--",
            "marker": "o",
        }
        axes.plot(
            means.index, means, label=f" {candidate}, by {unit}" if candidate else f"by {unit}", markersize=3, **style
        )
    axes.set(title=dataset, xlabel=degradation.replace("_", " "), ylabel="AUC", ylim=(min(0.48, *points.auc), 1.02))
    axes.legend(fontsize=7, handlelength=4, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
