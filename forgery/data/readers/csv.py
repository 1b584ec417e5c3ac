"""Reader for a user's CSV list of files. docs/data.md describes the columns."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pandas as pd

from forgery.data.listing import (
    EXCLUDED_SPLIT,
    SPLIT_NAMES,
    Item,
    Listing,
    ReaderError,
    require_listed_classes,
    resolve_split_names,
)
from forgery.data.readers.columns import NumberedRows, normalise_columns, normalise_labels
from forgery.data.readers.tables import get_config_key, read_rows
from forgery.errors import UserError
from forgery.plurals import format_count

LABELS = {"real": 0, "fake": 1}
BOOLEANS = {"": False, "0": False, "no": False, "false": False, "1": True, "yes": True, "true": True}


def read(
    root: str,
    base_root: str | None = None,
    real_label: Literal[0, 1] | None = None,
    columns: dict[str, str] | None = None,
    ignore: Sequence[str] = (),
    config_key: str = "data",
) -> Listing:
    """Read the CSV file `root`, whose paths are relative to `base_root`, or by default to its directory.

    `real_label` is the number that means real. `columns` maps a standard column to its name in the file.
    `config_key` selects one dataset of a run's split.csv.
    """
    csv_path = Path(root).expanduser().absolute()
    if not csv_path.is_file():
        raise UserError(f"root={csv_path} is not a file. Expected a CSV file with the columns path and label")
    base_directory = Path(base_root).absolute() if base_root else csv_path.parent
    overrides = {name: column.lower() for name, column in (columns or {}).items()}
    rows = raw_rows = read_rows(csv_path, [overrides.get(name, name) for name in ("path", "label")])
    listed_count, rows = len(rows), _select_used_rows(rows, config_key, csv_path)
    rows, notes = normalise_columns(rows, overrides, ["config_key", *(name.lower() for name in ignore)], csv_path)
    if unused_count := listed_count - len(rows):
        notes.append(f"ignored {format_count(unused_count, 'row')} with split={EXCLUDED_SPLIT} or another config_key.")
    rows = normalise_labels(rows, real_label, csv_path)
    splits = resolve_split_names({"", *SPLIT_NAMES.keys() & {row.get("split", "").lower() for _, row in rows}})
    items: dict[Path, Item] = {}
    raw_rows_by_line, attributes = dict(raw_rows), {}
    for line, row in rows:
        item = _parse_item(row, base_directory, SPLIT_NAMES | splits, f"{csv_path}, line {line}")
        if items.setdefault(item.path, item) != item:
            raise UserError(f"{csv_path}, line {line}: path={row['path']} is listed earlier with different values")
        attributes[str(item.path)] = raw_rows_by_line[line]
    if items and not any(path.is_file() for path in items):
        raise ReaderError(
            lambda key: (
                f"None of the files in {csv_path} exists, such as {next(iter(items))}. "
                f"Set {key}.base_root to the directory that their paths are relative to."
            )
        )
    require_listed_classes(items.values(), csv_path)
    if len(rows) > len(items):
        notes.append(f"ignored {format_count(len(rows) - len(items), 'duplicate row')}.")
    completed = (item._replace(person=_resolve_identity(item, items, base_directory)) for item in items.values())
    listing = Listing(csv_path.stem, base_directory, completed, notes, scope=str(base_directory.resolve()))
    listing.attributes = pd.DataFrame(list(attributes.values()), list(attributes))
    return listing


def _select_used_rows(rows: NumberedRows, config_key: str, csv_path: Path) -> NumberedRows:
    choices = sorted({get_config_key(row, config_key) for _, row in rows})
    if choices and config_key not in choices:
        raise ReaderError(
            lambda key: f"{key}.config_key={config_key} is not in {csv_path}. Choices: {', '.join(choices)}"
        )
    return [
        (line, row)
        for line, row in rows
        if get_config_key(row, config_key) == config_key and row.get("split", "").lower() != EXCLUDED_SPLIT
    ]


def _resolve_identity(item: Item, items: dict[Path, Item], base_directory: Path) -> str:
    """Return `item.person`, or else the person, video or relative path of its source, or of itself without a source."""
    if item.person:
        return item.person
    path = item.source or item.path
    if path in items and (identity := items[path].person or items[path].video):
        return identity
    return (path.relative_to(base_directory) if path.is_relative_to(base_directory) else path).as_posix()


def _parse_item(row: dict[str, str], base_directory: Path, splits: dict[str, str], location: str) -> Item:
    def parse_choice[T](column: str, choices: dict[str, T]) -> T:
        value = row.get(column, "")
        if value.lower() not in choices:
            raise UserError(f"{location}: {column} is {value!r}. Choices: {', '.join(filter(None, choices))}")
        return choices[value.lower()]

    def parse_path(column: str) -> Path | None:
        return base_directory / row[column].replace("\\", "/") if row.get(column) else None

    if (path := parse_path("path")) is None:
        raise UserError(f"{location}: path is empty. Expected the path of an image or video")
    label = parse_choice("label", LABELS)
    split = parse_choice("split", splits)
    item = Item(
        path, label, row.get("person", ""), row.get("kind") or "fake", split, row.get("donor", ""), row.get("video", "")
    )
    if not label:
        return item
    item = item._replace(source=parse_path("source"), mask=parse_path("mask"))
    return item._replace(
        mask_rule="whole" if parse_choice("whole", BOOLEANS) else "file" if item.mask else "difference"
    )
