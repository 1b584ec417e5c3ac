"""Tables as CSV files that are safe to open in a spreadsheet."""

import re
from pathlib import Path

import pandas as pd

from forgery.storage.files import write_atomically

FACE_KEY_COLUMNS = ["dataset", "name", "frame", "label"]  # the columns of scores.csv that identify a face
FORMULA_PREFIX = r"[=+\-@\t\r]"  # the first character of a spreadsheet formula


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write `table` to `path`, prefixing an apostrophe to text that a spreadsheet would evaluate as a formula."""
    pattern, replacement = f"^({FORMULA_PREFIX})", r"'\1"
    # Text also occurs in object and categorical columns, such as after concatenation with an empty table.
    escaped_columns = table.select_dtypes(exclude="number").astype(object).replace(pattern, replacement, regex=True)
    header = [re.sub(pattern, replacement, name) for name in table.columns]
    with write_atomically(path) as temporary_path:
        table.assign(**escaped_columns).to_csv(temporary_path, index=False, header=header, errors="backslashreplace")


def read_scores(path: Path) -> pd.DataFrame:
    """Read a run's scores.csv from `path`, and undo the formula escaping of `write_csv`."""
    text_columns = ["dataset", "name", "person", "video", "kind", "family"]
    table = pd.read_csv(path, dtype=dict.fromkeys(text_columns, str), keep_default_na=False, na_values=[""])
    for name in table.columns.intersection(text_columns):
        table[name] = table[name].fillna("").str.replace(f"^'({FORMULA_PREFIX})", r"\1", regex=True)
    return table.rename(columns={"evidence": "logit"})  # the column's name in format version 1
