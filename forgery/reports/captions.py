"""The text of a table for publication: readable row titles, and a caption that names the backbone and the data."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from forgery.reports.pages import DASH


class RowDescription(NamedTuple):
    title: str
    provenances: list[dict[str, str]]  # `about` in the metrics.json of each seed; [{}] for external scores


def to_readable_name(name: str) -> str:
    """Convert "pca_weak" to "pca weak", and "train.weight_decay=0.1" to "train weight decay = 0.1"."""
    return re.sub(r"([a-zA-Z][\w.]*)=", lambda match: f"{match[1].replace('.', ' ')} = ", name).replace("_", " ")


def read_axis_keys(sweep_directory: Path) -> list[str]:
    """Return the config keys that the sweep's command line overrides."""
    path = sweep_directory / "multirun.yaml"
    overrides = yaml.safe_load(path.read_bytes())["hydra"]["overrides"]["task"] if path.is_file() else []
    return [re.split("[=@]", override.lstrip("+~"))[0] for override in overrides]


def build_row_title(sweep: dict[str, Any], axis_keys: Sequence[str], label: str, variant: str) -> str:
    """Return the title of a sweep's row. `label` and `variant` are directory names such as "key-value_key-value"."""

    def format_axes(name: str) -> str:
        for key in sorted(axis_keys, key=len, reverse=True):
            name = re.sub(rf"(^|_){re.escape(key)}-", lambda match: f", {match[0].strip('_-')}=", name)
        return to_readable_name(name.removeprefix(", "))

    base_label = label.removesuffix("_by_map")
    title = sweep.get("row_titles", {}).get(base_label) or format_axes(base_label)
    return ", ".join(filter(None, [title, format_axes(variant), "map as score" if label != base_label else ""]))


def describe_rows(rows: Sequence[RowDescription], test_datasets: Sequence[str]) -> tuple[list[dict[str, Any]], str]:
    """Return the leading cells of each of `rows`, and the caption's sentences about them.

    A property that differs between the rows gets a column. The caption always names the backbones and the data.
    """
    properties = list(map(_get_properties, rows))
    row_headers: list[dict[str, Any]] = [{"Method": row.title} for row in rows]
    sentences = []
    for name in ("Backbone", "Training data", "Budget", "Seeds"):
        values = dict.fromkeys(cells[name] for cells, row in zip(properties, rows, strict=True) if row.provenances)
        if len(values) > 1:
            for row_header, cells in zip(row_headers, properties, strict=True):
                row_header[name] = cells[name] or DASH
        if any(values) and (len(values) == 1 or name in ("Backbone", "Training data")):
            sentences.append(f"{name}: {' / '.join(filter(None, values))}.")
    if test_datasets:
        sentences.append(f"Test data: {', '.join(test_datasets)}.")
    if any(len(row.provenances) > 1 for row in rows):
        sentences.append("Cells give the mean ± standard deviation over seeds.")
    return row_headers, " ".join(sentences)


def _get_properties(row: RowDescription) -> dict[str, str]:
    provenance = row.provenances[0] if row.provenances else {}
    return {
        "Backbone": to_readable_name(provenance.get("backbone", "")),
        "Training data": re.sub(r" \(\d+ [^()]*\)", "", provenance.get("trained on", "")),  # without face counts
        "Budget": re.sub(r"^\w+: ", "", provenance.get("budget", "")),  # without the budget's name
        "Seeds": str(len(row.provenances) or ""),
    }
