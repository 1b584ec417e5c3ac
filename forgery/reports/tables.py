"""A table of metrics as HTML cells, Markdown, CSV and LaTeX.

pandas' writers are not used: `to_markdown` needs tabulate and escapes nothing, and `to_latex` has no `\\cmidrule`.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from forgery.reports.pages import DASH
from forgery.storage.files import write_text
from forgery.storage.tables import write_csv

SEEN_NOTE = "A dataset is seen if at least one row trained on it."
LEVEL_TITLES = {"Frame": "Frame AUC", "Video": "Video AUC"}
LATEX_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "–": "--",
    "[": "{[}",
    "]": "{]}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "†": r"$^\dagger$",
    "±": r"$\pm$",
} | {character: f"\\{character}" for character in "&%$#_{}"}


@dataclass
class Column:
    name: str  # the key in CSV, JSON and wandb
    group: str  # the header above `title`
    title: str
    values: list[list[float]]  # indexed by row, then by seed
    is_fraction: bool = True  # fractions are percentages in LaTeX
    best: Any = max  # max or min; None for values quoted from a paper
    has_bold: bool = True  # whether LaTeX sets the best value in bold
    marked_rows: list[int] = field(default_factory=list)  # indices of the cells that get a dagger

    @property
    def means(self) -> list[float | None]:
        return [float(np.mean(seed_values)) if seed_values else None for seed_values in self.values]

    @property
    def deviations(self) -> list[float | None]:
        return [float(np.std(seed_values, ddof=1)) if len(seed_values) > 1 else None for seed_values in self.values]

    def format_cells(self, as_percent: bool = False) -> list[str]:
        """Format each row as mean ± standard deviation, with the same number of decimals throughout."""
        scale, digits = (100, 2) if as_percent and self.is_fraction else (1, 4)
        if any(abs(mean or 0) >= 2 for mean in self.means):
            digits = 0 if all((mean or 0) >= 10_000 for mean in self.means if mean is not None) else 2
        cells = []
        for row, (mean, deviation) in enumerate(zip(self.means, self.deviations, strict=True)):
            numbers = [f"{scale * number:.{digits}f}" for number in (mean, deviation) if number is not None]
            cells.append((" ± ".join(numbers) or DASH) + ("†" if row in self.marked_rows else ""))
        return cells


@dataclass
class Table:
    title: str
    row_headers: list[dict[str, Any]]  # the leading cells of each row, including its name
    columns: list[Column]
    caption_note: str  # explains the columns, in all formats
    latex_row_headers: list[dict[str, Any]]  # this and `latex_description` are the results of `describe_rows`
    latex_description: str

    @property
    def non_empty_columns(self) -> list[Column]:
        return [column for column in self.columns if any(column.values)]

    def format_rows(self) -> list[dict[str, Any]]:
        cells = {f"{column.group}: {column.title}": column.format_cells() for column in self.non_empty_columns}
        return [
            row_header | {name: texts[row] for name, texts in cells.items()}
            for row, row_header in enumerate(self.row_headers)
        ]

    def write_files(self, output_directory: Path, csv_row_headers: list[dict[str, Any]], notes: list[str]) -> None:
        csv_columns: dict[str, Any] = {}
        for column in self.columns:
            csv_columns[column.name] = column.means
            if column.best:
                csv_columns[f"{column.name} std"] = column.deviations
        write_csv(output_directory / "table.csv", pd.DataFrame(csv_row_headers).assign(**csv_columns))
        write_text(output_directory / "table.md", self.to_markdown([self.caption_note, *notes]))
        write_text(output_directory / "table.tex", self.to_latex(notes))

    def to_markdown(self, notes: list[str]) -> str:
        rows = self.format_rows()
        header = list(rows[0]) if rows else []
        lines = [
            map(_escape_markdown, header),
            ["---"] * len(header),
            *(map(_escape_markdown, row.values()) for row in rows),
        ]
        table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return (
            "\n\n".join([f"# {_escape_markdown(self.title)}", table, *map(_escape_markdown, filter(None, notes))])
            + "\n"
        )

    def to_latex(self, notes: list[str]) -> str:
        """Return a booktabs table. `notes` become LaTeX comments, so that the caption stays short."""
        columns, titles = self.non_empty_columns, list(self.latex_row_headers[0]) if self.latex_row_headers else []
        body = zip(
            *([_escape_latex(row_header[title]) for row_header in self.latex_row_headers] for title in titles),
            *map(_format_latex_cells, columns),
            strict=True,
        )
        header = [*map(_escape_latex, titles), *(_escape_latex(column.title) for column in columns)]
        unit = "Fractions are in percent." if any(column.is_fraction for column in columns) else ""
        caption = f"{self.title}. {self.latex_description} {unit} {self.caption_note}"
        label = re.sub("[^a-z0-9]+", "-", self.title.partition("(")[0].lower()).strip("-")
        lines = [
            *(f"% {' '.join(note.split())}" for note in notes),
            r"\begin{table*}",
            r"\centering",
            rf"\caption{{{_escape_latex(caption)}}}",
            rf"\label{{tab:{label}}}",
            r"\small\setlength{\tabcolsep}{4pt}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",  # shrinks only a wide table
            rf"\begin{{tabular}}{{{'l' * len(titles)}{'r' * len(columns)}}}",
            r"\toprule",
            *_format_group_header(columns, len(titles)),
            " & ".join(header) + r" \\",
            r"\midrule",
            *(" & ".join(row) + r" \\" for row in body),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table*}",
        ]
        return "\n".join(lines) + "\n"


def compute_mean_column(columns: list[Column], name: str, group: str, title: str) -> Column:
    """Average `columns` per seed, for the rows that have the same seed count in every non-empty column."""
    non_empty_values = [column.values for column in columns if any(column.values)]
    rows = [[values[row] for values in non_empty_values] for row in range(len(columns[0].values))]
    means: list[list[float]] = [np.mean(row, axis=0).tolist() if len(set(map(len, row))) == 1 else [] for row in rows]
    return Column(name, group, title, means, columns[0].is_fraction, columns[0].best)


def format_dataset_header(dataset: str, trained_on: Collection[str]) -> str:
    return f"{dataset} ({'seen' if dataset in trained_on else 'unseen'})"


def group_by_dataset(columns: list[Column], trained_on: Collection[str]) -> list[Column]:
    """Return `columns`, whose `group` is a dataset, with the seen datasets first and the means of the unseen last."""
    unseen = [column for column in columns if column.group not in trained_on and any(column.values)]
    unseen_by_title = {column.title: [other for other in unseen if other.title == column.title] for column in unseen}
    means = [
        compute_mean_column(title_columns, f"Mean of unseen: {title}", "Mean of unseen", title)
        for title, title_columns in unseen_by_title.items()
        if len(title_columns) > 1
    ]
    dataset_columns = [
        replace(column, group=format_dataset_header(column.group, trained_on))
        for column in sorted(columns, key=lambda column: column.group not in trained_on)
    ]
    return [replace(column, title=LEVEL_TITLES.get(column.title, column.title)) for column in dataset_columns + means]


def _escape_markdown(value: object) -> str:
    return re.sub(r"([\\`*_<>\[\]|&$~])", r"\\\1", " ".join(str(value).split()))


def _escape_latex(value: object) -> str:
    return " ".join(str(value).split()).translate(str.maketrans(LATEX_ESCAPES))


def _format_latex_cells(column: Column) -> list[str]:
    means = [mean for mean in column.means if mean is not None]
    best = column.best(means) if column.best and column.has_bold and len(means) > 1 else np.nan
    cells = map(_escape_latex, column.format_cells(as_percent=True))
    return [rf"\textbf{{{cell}}}" if mean == best else cell for cell, mean in zip(cells, column.means, strict=True)]


def _format_group_header(columns: list[Column], row_header_width: int) -> list[str]:
    cells, rules, start = [""] * row_header_width, [], row_header_width + 1
    for group, members in groupby(columns, lambda column: column.group):
        width = len(list(members))
        cells.append(rf"\multicolumn{{{width}}}{{c}}{{{_escape_latex(group)}}}")
        rules.append(rf"\cmidrule(lr){{{start}-{start + width - 1}}}")
        start += width
    return [" & ".join(cells) + r" \\", " ".join(rules)]
