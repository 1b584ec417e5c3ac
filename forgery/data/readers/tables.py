"""CSV parsing that accepts spreadsheet exports: a byte order mark, title lines and any common delimiter."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from forgery.errors import UserError


def read_rows(path: Path, required_columns: Sequence[str]) -> list[tuple[int, dict[str, str]]]:
    """Return (line number, row) pairs. The header is the first line with all `required_columns`, ignoring case."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(
            f'{path} is not UTF-8 text. Save it as "CSV UTF-8". Decoding failed at byte {error.start}.'
        ) from error
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                header = [cell.strip().lower() for cell in cells]
                if set(required_columns) <= set(header):
                    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
                    return _parse_rows(path, header, rows)
        except csv.Error as error:
            raise UserError(f"{path}, line {reader.line_num}: {error}") from error
    raise UserError(f"{path} has no header line with the columns {', '.join(required_columns)}")


def get_config_key(row: dict[str, str], default: str) -> str:
    """Return the dataset that `row` of a run's split.csv belongs to, or `default` if it names none."""
    return row.get("config_key") or row.get("config key") or default


def _parse_rows(path: Path, header: list[str], rows: list[tuple[int, list[str]]]) -> list[tuple[int, dict[str, str]]]:
    if duplicates := [name for name in header if name and header.count(name) > 1]:
        raise UserError(f"{path} has two columns named {duplicates[0]}. Expected unique column names.")
    if overlong_lines := [line for line, cells in rows if any(cells[len(header) :])]:
        raise UserError(
            f"{path}, line {overlong_lines[0]}: more cells than the {len(header)} columns of the header. Quote a "
            "cell that contains the delimiter."
        )
    return [(line, dict(zip(header, cells + [""] * len(header), strict=False))) for line, cells in rows if any(cells)]
