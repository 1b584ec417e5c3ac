"""The plots that several reports share."""

import io
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from forgery.reports.pages import Plot, to_data_url

Curves = dict[str, dict[str, list[float]]]  # by name: `fdr` and `tdr`
STYLE: Any = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "pdf.fonttype": 42,  # TrueType, because publishers reject the default Type 3 fonts
}


def render_plot(draw_axes: Callable[[Any], object], width: float = 4.6, height: float = 3.2) -> Plot:
    """Render `draw_axes(axes)` on a figure of `width` × `height` inches, as PNG and PDF."""
    with matplotlib.rc_context(STYLE):
        figure, png, pdf = Figure((width, height), layout="constrained"), io.BytesIO(), io.BytesIO()
        draw_axes(axes := figure.subplots())
        figure.savefig(png, format="png", dpi=150)
        figure.set_layout_engine("none")  # reuse the layout computed for the PNG
        figure.savefig(pdf, format="pdf")
    return Plot(to_data_url(png.getvalue(), "png"), pdf.getvalue(), _extract_curve_points(axes))


def _extract_curve_points(axes: Any) -> pd.DataFrame:
    """Return the points of the labelled lines in `axes`. Unlabelled lines are reference lines, not data."""
    curves = [line for line in axes.lines if not line.get_label().startswith("_")]
    points = [(line.get_label().strip(), *point) for line in curves for point in zip(*line.get_data(), strict=True)]
    return pd.DataFrame(points, columns=["curve", axes.get_xlabel() or "x", axes.get_ylabel() or "value"])


def plot_roc(curves: Curves, title: str = "") -> Plot:
    """Plot `curves` as in Fig. 7, with a logarithmic false detection rate down to the lowest measurable value."""

    def draw_axes(axes: Any) -> None:
        for name, curve in curves.items():
            # The leading space keeps a name that starts with _ in the legend.
            axes.step(curve["fdr"], curve["tdr"], where="post", label=f" {name}")
        rates = np.geomspace(min(curve["fdr"][0] for curve in curves.values()), 1)
        axes.plot(rates, rates, "--", color="grey", linewidth=1, label=" chance")
        axes.set(title=title, xscale="log", xlabel="False detection rate", ylabel="True detection rate", ylim=(0, 1.02))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        axes.grid(alpha=0.3)
        axes.legend(fontsize=7, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)

    return render_plot(draw_axes, 5.4, 3.4)


def plot_heatmap(aucs: pd.DataFrame) -> Plot:
    def draw_axes(axes: Any) -> None:
        axes.imshow(aucs, cmap="Blues", vmin=0.5, vmax=1, aspect="auto")
        axes.set_xticks(range(aucs.shape[1]), aucs.columns, rotation=30, ha="right")
        axes.set_yticks(range(aucs.shape[0]), aucs.index)
        for (row, column), auc in np.ndenumerate(aucs):
            text = "–" if np.isnan(auc) else f"{auc:.2f}"
            axes.text(column, row, text, ha="center", va="center", color="white" if auc > 0.8 else "black")

    plot = render_plot(draw_axes, 3 + 0.55 * aucs.shape[1], 1.6 + 0.3 * aucs.shape[0])
    return replace(plot, data=aucs.reset_index(names="row"))
