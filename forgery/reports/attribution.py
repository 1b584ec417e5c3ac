"""The report's sections on `test.attribution` in metrics.json."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from forgery.reports.pages import Plot, Section, format_metric
from forgery.reports.plots import render_plot

CLASS_TITLES = {
    "n_faces": "Faces",
    "recall": "Recall",
    "unknown_rate": "Called unknown",
    "open_set_auroc": "Open-set AUROC",
}


def format_attribution_headline(metrics: dict[str, Any]) -> list[str]:
    lines = [
        f"Attribution: accuracy {format_metric(metrics, 'accuracy')} and macro-F1 "
        f"{format_metric(metrics, 'macro_f1')} on {metrics['n_known']} faces of known classes"
    ]
    if metrics["n_unknown"]:
        auroc = format_metric(metrics, "open_set_auroc")
        lines.append(f"Open-set AUROC {auroc} with {metrics['n_unknown']} faces of unknown types")
    return lines


def build_attribution_sections(metrics: dict[str, Any]) -> list[Section]:
    class_names = metrics["confusion"]["predicted"]
    rows = [
        {"Class": name, "Trained on": "yes" if name in class_names else "no"}
        | {title: format_metric(class_metrics, key) for key, title in CLASS_TITLES.items()}
        for name, class_metrics in metrics["by_kind"].items()
    ]
    text = (
        "Recall and the confusion matrix use each face's most probable class. A face is called unknown if the "
        "probability of that class is below a threshold from the validation data. The open-set AUROC is how well "
        "this probability separates an unknown type from all known classes."
    )
    if count := metrics["n_without_type"]:
        text += f" Fakes without a type are left out: {count}."
    return [Section("Attribution", text, rows, [_plot_confusion(metrics["confusion"])] if rows else [])]


def _plot_confusion(confusion: dict[str, Any]) -> Plot:
    """Plot the face counts of `confusion`, shaded by their fraction of the row."""
    class_names, counts = confusion["predicted"], np.array(confusion["counts"])
    row_names = [name if name in class_names else f"{name} (unknown)" for name in confusion["true"]]
    fractions = counts / counts.sum(axis=1, keepdims=True)

    def draw_axes(axes: Any) -> None:
        axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.set_xticks(range(len(class_names)), class_names, rotation=30, ha="right")
        axes.set_yticks(range(len(row_names)), row_names)
        axes.set(xlabel="Most probable class", ylabel="True class")
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if fractions[row, column] > 0.6 else "black"
            axes.text(column, row, count, ha="center", va="center", color=colour)

    plot = render_plot(draw_axes, 2.6 + 0.5 * len(class_names), 1.6 + 0.3 * len(row_names))
    return replace(
        plot, data=pd.DataFrame(counts, confusion["true"], class_names).rename_axis("true class").reset_index()
    )
