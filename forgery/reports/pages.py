"""Self-contained HTML pages with tables, plots and images."""

import base64
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from forgery.detection.calibration import Calibration
from forgery.media.images import to_png
from forgery.reports.overlays import draw_colourbar
from forgery.storage.files import write_text

if TYPE_CHECKING:  # importing pandas would slow the start of `forgery predict`
    import pandas as pd

DASH = "–"
PLOT_DIRECTORY_NAME = "report_plots"


@dataclass
class Plot:
    url: str  # a PNG data URL
    pdf: bytes
    data: "pd.DataFrame"


@dataclass
class Section:
    title: str
    text: str = ""
    table: Sequence[dict[str, Any]] = ()  # each row maps column titles to cells
    plots: Sequence[Plot] = ()
    images: list[tuple[str, str]] = field(default_factory=list)  # data URL and caption
    log: str = ""
    colourbar_url: str = ""


@cache
def _get_template_environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader("forgery.reports")
    return jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)


def render_template(template: str, **values: Any) -> str:
    return _get_template_environment().get_template(template).render(values)


def write_page(
    path: Path,
    title: str,
    summary_lines: Sequence[str],
    warnings: Sequence[str],
    sections: Sequence[Section],
    provenance: dict[str, str],
    template: str = "page.html",
    **values: Any,
) -> None:
    """Write `summary_lines`, `warnings`, `sections` and `provenance` to `path`, in that order."""
    _write_plots(sections, path.with_name(PLOT_DIRECTORY_NAME))
    visible_sections = [replace(section, table=drop_empty_columns(section.table)) for section in sections]
    write_text(
        path,
        render_template(
            template,
            title=title,
            summary_lines=summary_lines,
            warnings=warnings,
            sections=visible_sections,
            provenance=provenance,
            **values,
        ),
    )


def _write_plots(sections: Sequence[Section], plot_directory: Path) -> None:
    """Replace `plot_directory` with a PDF and a CSV file for each plot in `sections`."""
    plots = {
        f"{re.sub('[^a-z]+', '_', section.title.lower())}_{number}": plot
        for section in sections
        for number, plot in enumerate(section.plots, 1)
    }
    if not plots:
        return
    from forgery.storage.tables import write_csv

    shutil.rmtree(plot_directory, ignore_errors=True)
    plot_directory.mkdir(parents=True)  # raises for a symlink, which could point outside the run directory
    for name, plot in plots.items():
        (plot_directory / f"{name}.pdf").write_bytes(plot.pdf)
        write_csv(plot_directory / f"{name}.csv", plot.data)


def drop_empty_columns(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    non_empty_columns = {column for row in rows for column, value in row.items() if value not in (DASH, "")}
    return [{column: value for column, value in row.items() if column in non_empty_columns} for row in rows]


def to_data_url(content: bytes, image_format: str) -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(content).decode()}"


def get_colourbar_url() -> str:
    return to_data_url(to_png(draw_colourbar()[..., ::-1]), "png")


def format_metric(metrics: dict[str, Any], name: str) -> str:
    """Format `metrics[name]` with its confidence interval, or return a dash if it is missing."""
    value, interval = metrics.get(name), metrics.get(f"{name}_interval")
    if value is None:
        return DASH
    if isinstance(value, int):
        return str(value)
    if not interval:
        return f"{value:.3f}"
    separator = " to " if interval[0] < 0 else "–"
    return f"{value:.3f} ({interval[0]:.3f}{separator}{interval[1]:.3f})"


def describe_decision_rule(calibration: Calibration, threshold_set_on: str = "its validation data") -> str:
    if calibration.threshold is None:
        return "None: there were too few real identities for a threshold. `forgery calibrate` fits one on your data."
    description = (
        f"A score above {calibration.threshold:.3f} is called fake. That was set on {threshold_set_on}, for a "
        f"false-alarm rate of {calibration.false_alarm_rate:.1%}."
    )
    if interval := calibration.false_alarm_interval:
        description += f" The true rate is likely {interval[0]:.1%} to {interval[1]:.1%}."
    if calibration.real_threshold is None:
        return f"{description} No score is called real, as too few fakes were measured."
    description += f" A score below {calibration.effective_real_threshold:.3f} is called real"
    return description + (
        f"; at most {calibration.miss_rate:.0%} of the fakes scored so low." if calibration.miss_rate else "."
    )
