"""Normalisation of the columns and labels of a user's CSV file. Conflicting columns raise an error."""

from collections.abc import Sequence
from pathlib import Path

from forgery.data.listing import SPLIT_NAMES, ReaderError
from forgery.data.readers.names import parse_name, split_words

NumberedRows = list[tuple[int, dict[str, str]]]  # (line number, row)
STANDARD_COLUMNS = ("path", "label", "split", "person", "donor", "video", "kind", "mask", "source", "whole")
IDENTITY_COLUMNS = {"person", "subject", "identity", "speaker", "actor", "participant"}  # also with the suffix "id"
GROUPING_WORDS = {
    "id",
    "group",
    "fold",
    "split",
    "set",
    "partition",
    "name",
    "user",
    "patient",
    "clip",
    *IDENTITY_COLUMNS,
}
NUMERIC_LABELS = {"0": 0, "0.0": 0, "1": 1, "1.0": 1}


def normalise_columns(
    rows: NumberedRows, overrides: dict[str, str], ignored: Sequence[str], csv_path: Path
) -> tuple[NumberedRows, list[str]]:
    """Return `rows` with standard column names, and notes on the renamed and unused columns.

    `overrides` maps a standard column to its name in the file.
    """
    header = list(rows[0][1]) if rows else []
    if invalid := [
        f"{name}={column}" for name, column in overrides.items() if name not in STANDARD_COLUMNS or column not in header
    ]:
        raise ReaderError(
            lambda key: (
                f"{key}.columns.{invalid[0]} is invalid. Expected a key among {', '.join(STANDARD_COLUMNS)}, "
                f"and a value among the columns of {csv_path}: {', '.join(header)}"
            )
        )
    mapping = {column: column for column in header if column in STANDARD_COLUMNS and column not in ignored} | overrides
    unmapped = [column for column in header if column and column not in (*mapping.values(), *ignored)]
    values = {column: [row[column].lower() for _, row in rows] for column in header}
    for column in unmapped:
        distinct_values = set(filter(None, values[column]))
        if distinct_values and distinct_values <= SPLIT_NAMES.keys():
            _validate_equal_splits(values, mapping.setdefault("split", column), column, csv_path)
        elif " ".join(split_words(column)).removesuffix(" id") in IDENTITY_COLUMNS:
            mapping.setdefault("person", column)
    unused = [column for column in unmapped if column not in mapping.values()]
    grouping_column = next((column for column in unused if _is_grouping_column(column, values[column])), None)
    if grouping_column and "person" not in mapping:
        raise ReaderError(
            lambda key: (
                f"The column {grouping_column} of {csv_path} may group rows that must stay in one split. If so, "
                f"set +{key}.columns.person={grouping_column}. Otherwise set +{key}.ignore=[{grouping_column}]"
            )
        )
    notes = [f"the column {column} is read as {name}." for name, column in mapping.items() if name != column]
    if unused:
        notes.append(f"columns that only detector.breakdown can use: {', '.join(unused)}.")
    mapping |= {column: column for column in unused if _is_class_column(values[column])}
    return [(line, {name: row[column] for name, column in mapping.items()}) for line, row in rows], notes


def _validate_equal_splits(values: dict[str, list[str]], split_column: str, column: str, csv_path: Path) -> None:
    if list(map(SPLIT_NAMES.get, values[split_column])) != list(map(SPLIT_NAMES.get, values[column])):
        raise ReaderError(
            lambda key: (
                f"The columns {split_column} and {column} of {csv_path} give different splits. "
                f"Set +{key}.ignore=[{column}]"
            )
        )


def normalise_labels(rows: NumberedRows, real_label: int | None, csv_path: Path) -> NumberedRows:
    """Return `rows` with numeric labels converted to "real" or "fake". 0 is real unless `real_label` is 1."""
    return [(line, row | {"label": _parse_label(row, real_label, f"{csv_path}, line {line}")}) for line, row in rows]


def _parse_label(row: dict[str, str], real_label: int | None, location: str) -> str:
    """Return the label of `row`. It must match other class columns, and without `real_label` its directory."""
    label = row["label"].lower()
    class_names = {f"the column {column}": row[column] for column in row.keys() - STANDARD_COLUMNS}
    if label in NUMERIC_LABELS:
        label = "real" if NUMERIC_LABELS[label] == (real_label or 0) else "fake"
        if real_label is None:
            directories = row["path"].replace("\\", "/").split("/")[:-1]
            class_names["its directory"] = next((name for name in directories[::-1] if parse_name(name).role), "")
    conflicts = [
        f"{origin} is {name}"
        for origin, name in class_names.items()
        if {label, parse_name(name).role} == {"real", "fake"}
    ]
    if conflicts:
        raise ReaderError(
            lambda key: (
                f"{location}: label={row['label']} is read as {label}, but {conflicts[0]}. If 1 means real, set "
                f"+{key}.real_label=1. If the labels are correct, set +{key}.real_label=0, and exclude a wrong column "
                f"with +{key}.ignore=[NAME]."
            )
        )
    return label


def _is_grouping_column(column: str, values: list[str]) -> bool:
    # A column named `id` is often a row number within each class, so each of its values may occur twice.
    has_repeats = 1 < len(set(values)) < len(values) / (2 if column == "id" else 1)
    return has_repeats and bool(GROUPING_WORDS & set(split_words(column))) and not _is_class_column(values)


def _is_class_column(values: list[str]) -> bool:
    return {parse_name(value).role for value in set(values) if value} in ({"real"}, {"fake"}, {"real", "fake"})
