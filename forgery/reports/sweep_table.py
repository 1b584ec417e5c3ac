"""The columns and the caption of a sweep's results table."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np

from forgery.errors import UserError
from forgery.evaluation.metric_names import COMPLEXITY_METRICS, is_fraction, is_lower_better
from forgery.reports.captions import RowDescription, describe_rows, to_readable_name
from forgery.reports.pages import DASH
from forgery.reports.tables import (
    SEEN_NOTE,
    Column,
    Table,
    compute_mean_column,
    format_dataset_header,
    group_by_dataset,
)

ColumnKeys = list[tuple[str, list[str]]]  # the title and the nested metric keys of each column

LEVEL_KEYS = {"Frame": ["auc"], "Video": ["video_auc"]}  # the columns that `sweep.by_dataset` adds
SUBSET_GROUPINGS = ("by_dataset", "by_kind", "by_family")
ATTRIBUTION_COLUMNS = {
    "Attribution accuracy": "attribution.accuracy",
    "Macro-F1": "attribution.macro_f1",
    "Open-set AUROC": "attribution.open_set_auroc",
}


@dataclass
class TableRow:
    """One row of the table: the seeds of one configuration."""

    label: str
    variant: str
    setting: str = ""
    method: str = ""
    seed_metrics: list[dict[str, Any]] = field(default_factory=list)
    title: str = ""  # the row's name in LaTeX

    @property
    def name(self) -> str:
        return f"{self.label} {self.variant}".strip()

    def get_values(self, *keys: str) -> list[Any]:
        """Return the metric at the nested path `keys` for each seed that has it."""
        values: list[Any] = list(self.seed_metrics)
        for key in keys:
            values = [metrics.get(key) for metrics in values if isinstance(metrics, dict)]
        return [value for value in values if value is not None]


def build_table(sweep: dict[str, Any], rows: list[TableRow], settings: list[str]) -> Table:
    """Build the table of `rows`. `settings` lists their distinct values of `setting`."""
    datasets, trained_on = list_subset_names("by_dataset", rows), list_subset_names("trained_on", rows)
    named_keys, dataset_keys = resolve_column_keys(sweep, rows)
    columns = [_build_named_column(sweep, rows, title, keys) for title, keys in named_keys]
    dataset_columns = [
        _build_column(rows, keys, f"{keys[-2]}: {title}", keys[-2], title) for title, keys in dataset_keys
    ]
    columns += group_by_dataset(dataset_columns, trained_on)
    if sweep["by_kind"] and list_subset_names("by_kind", rows):
        columns += _build_fake_type_columns(sweep, rows)
    notes = [SEEN_NOTE] if dataset_columns else []
    if any(column.marked_rows for column in columns):
        notes.append("† marks the fake type that a row never trained on.")
    if protocols := dict.fromkeys(text for row in rows for text in row.get_values("about", "protocol")):
        notes.append(f"Protocol: {'; '.join(protocols)}.")
    paper_columns = _build_paper_columns(sweep, rows)
    latex_row_headers, description = describe_rows(
        [RowDescription(row.title, row.get_values("about")) for row in rows],
        datasets or list(dict.fromkeys(text for row in rows for text in row.get_values("about", "tested on"))),
    )
    if paper_columns and sweep["paper_setting"]:
        description += f" Paper: {sweep['paper_setting']}."
    row_headers: list[dict[str, Any]] = [{"Row": row.name, "Seeds": len(row.seed_metrics) or "failed"} for row in rows]
    if len(settings) > 1:
        for cells, row in zip(row_headers, rows, strict=True):
            cells["Setting"] = settings.index(row.setting) + 1 if row.setting else DASH
    if sweep.get("choose_by") and len(rows) > 1:
        criterion = _build_column(rows, sweep["choose_by"].split("."), "", "", "")
        best = criterion.best((mean for mean in criterion.means if mean is not None), default=np.nan)
        for cells, latex_cells, mean in zip(row_headers, latex_row_headers, criterion.means, strict=True):
            cells["Chosen"] = latex_cells["Chosen"] = "best on validation" if mean == best else ""
    return Table(sweep["title"], row_headers, columns + paper_columns, " ".join(notes), latex_row_headers, description)


def resolve_column_keys(sweep: dict[str, Any], rows: list[TableRow]) -> tuple[ColumnKeys, ColumnKeys]:
    """Return the entries of `sweep.columns` that stay as given, and the per-dataset columns that replace the others."""
    datasets, columns = list_subset_names("by_dataset", rows), _parse_column_paths(sweep, rows)
    columns += _list_implicit_columns(sweep, rows)
    pooled = [
        (title, keys)
        for title, keys in columns
        if len(datasets) > 1 and keys[:-1] in ([], ["map_as_score"]) and keys[-1] not in COMPLEXITY_METRICS
    ]
    levels = LEVEL_KEYS if sweep.get("by_dataset") else {}
    divided = [*levels.items(), *((title, keys) for title, keys in pooled if keys not in levels.values())]
    return [column for column in columns if column not in pooled], [
        (title, [*keys[:-1], "by_dataset", dataset, keys[-1]]) for dataset in datasets for title, keys in divided
    ]


def _list_implicit_columns(sweep: dict[str, Any], rows: list[TableRow]) -> ColumnKeys:
    """Return a column for each attribution metric and custom metric of `rows` that `sweep.columns` does not name."""
    paths = ATTRIBUTION_COLUMNS if any(row.get_values("attribution") for row in rows) else {}
    paths = paths | {name: name for name in list_subset_names("custom_metrics", rows)}
    return [
        (title, path.split("."))
        for title, path in paths.items()
        if path not in sweep["columns"].values() and title not in sweep["columns"]
    ]


def add_held_out_means(sweep: dict[str, Any], rows: list[TableRow]) -> list[TableRow]:
    """Return `rows` with the metric `held_out_auc`, and a row with its mean after the rows of each variant."""
    result = []
    for variant, members in groupby(rows, lambda row: row.variant):
        variant_rows = [_add_held_out_auc(sweep, row) for row in members]
        result += variant_rows
        held_out_rows = [row for row in variant_rows if _find_held_out_type(sweep, row)]
        if (type_count := len({row.label for row in held_out_rows})) > 1:
            aucs = [row.get_values("held_out_auc") for row in held_out_rows]
            is_complete = len(aucs) == type_count and len(set(map(len, aucs))) == 1  # no job has failed
            means = [{"held_out_auc": float(auc)} for auc in np.mean(aucs, axis=0)] if is_complete else []
            result.append(TableRow(f"Mean of {type_count} held-out types", variant, seed_metrics=means))
    return result


def list_subset_names(grouping: str, rows: list[TableRow]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for names in row.get_values(grouping) for name in names))


def _find_held_out_type(sweep: dict[str, Any], row: TableRow) -> str | None:
    """Return the `by_kind` key of the type that `row` holds out. A type in several datasets has a dataset prefix."""
    if not (fake_type := sweep["rows"].get(row.label, {}).get("held_out")):
        return None
    prefixed_names = [f"{dataset}/{fake_type}" for dataset in list_subset_names("trained_on", [row])]
    return next((name for name in list_subset_names("by_kind", [row]) if name in prefixed_names), fake_type)


def _add_held_out_auc(sweep: dict[str, Any], row: TableRow) -> TableRow:
    fake_type = _find_held_out_type(sweep, row)
    seed_metrics = [
        metrics | {"held_out_auc": metrics.get("by_kind", {}).get(fake_type, {}).get("auc")}
        for metrics in row.seed_metrics
    ]
    return replace(row, seed_metrics=seed_metrics)


def _build_column(rows: list[TableRow], keys: Sequence[str], name: str, group: str, title: str) -> Column:
    values = [row.get_values(*keys) for row in rows]
    is_minimised = is_lower_better(keys[-1]) or keys[-1] in list_subset_names("lower_is_better", rows)
    return Column(name, group, title, values, is_fraction(keys[-1]), min if is_minimised else max)


def _build_named_column(sweep: dict[str, Any], rows: list[TableRow], title: str, keys: list[str]) -> Column:
    """Build an entry of `sweep.columns` that is not divided by dataset."""
    datasets, trained_on = list_subset_names("by_dataset", rows), list_subset_names("trained_on", rows)
    column = _build_column(rows, keys, title, "Ours" if sweep["paper"] else "Test", title)
    if keys[0] == "val":
        return replace(column, group="Validation", title=title.removeprefix("Validation "))
    if keys[0] in COMPLEXITY_METRICS:
        return replace(column, group="Model")
    if keys[0] == "by_dataset":
        return replace(column, group=format_dataset_header(keys[1], trained_on))
    if len(datasets) > 1 and keys[0] not in SUBSET_GROUPINGS:  # map metrics are not stored by dataset
        return replace(column, group="Datasets pooled", has_bold=False)
    return column


def _build_fake_type_columns(sweep: dict[str, Any], rows: list[TableRow]) -> list[Column]:
    held_out_types = [_find_held_out_type(sweep, row) for row in rows]
    columns = [
        replace(
            _build_column(rows, ["by_kind", name, "auc"], f"AUC on {name}", "AUC by fake type", to_readable_name(name)),
            marked_rows=[index for index, fake_type in enumerate(held_out_types) if fake_type == name],
        )
        for name in list_subset_names("by_kind", rows)
    ]
    if any(held_out_types):
        values = [row.get_values("held_out_auc") for row in rows]
        return [*columns, Column("Held-out type: AUC", "Held-out type", "AUC", values, has_bold=False)]
    mean = compute_mean_column(columns, "Mean of all types, trained on or not: AUC", "Mean of all types", "AUC")
    return [*columns, replace(mean, has_bold=len(list_subset_names("by_dataset", rows)) <= 1)]


def _build_paper_columns(sweep: dict[str, Any], rows: list[TableRow]) -> list[Column]:
    columns = []
    for index, (title, keys) in enumerate(_parse_column_paths(sweep, rows)):
        published = [sweep["paper"].get(row.label, [])[index : index + 1] for row in rows]
        values = [[value for value in cell if value is not None] for cell in published]
        if any(values):
            columns.append(Column(f"paper {title}", "Paper", title, values, is_fraction(keys[-1]), None))
    return columns


def _parse_column_paths(sweep: dict[str, Any], rows: list[TableRow]) -> ColumnKeys:
    return [(title, _split_metric_path(path, rows)) for title, path in sweep["columns"].items()]


def _split_metric_path(path: str, rows: list[TableRow]) -> list[str]:
    """Split the metric `path` into keys, allowing dots in the name of a dataset or a fake type."""
    grouping, _, remainder = path.partition(".")
    groupings = [grouping]
    if grouping == "by_column":
        column, _, remainder = remainder.partition(".")
        groupings.append(column)
    elif grouping not in SUBSET_GROUPINGS:
        return path.split(".")
    name, _, metric_name = remainder.rpartition(".")
    names = dict.fromkeys(key for row in rows for subsets in row.get_values(*groupings) for key in subsets)
    if names and name not in names:
        raise UserError(
            f"The column {path} in sweep.columns has the unknown {grouping} key {name!r}. Choices: {', '.join(names)}"
        )
    return [*groupings, name, metric_name]
