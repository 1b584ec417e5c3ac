"""The names of comparison candidates, derived from their paths."""

import json
import re
from collections.abc import Callable
from pathlib import Path

from forgery.reports.captions import build_row_title, read_axis_keys, to_readable_name


def build_candidate_names(members: list[list[Path]]) -> list[str]:
    """Return a unique name for each list of paths in `members`, such as "a", or "mean(a, b)" for merged seeds."""
    return (
        _build_unique_names(members, _get_row_parts)
        or _build_unique_names(members, _get_parts)
        or [", ".join(map(str, paths)) for paths in members]
    )


def build_path_names(paths: list[Path]) -> dict[Path, str]:
    """Return a unique name for each of `paths`."""
    names = _build_unique_names([[path] for path in paths], _get_parts) or list(map(str, paths))
    return dict(zip(paths, names, strict=True))


def build_titles(members: list[list[Path]], names: list[str]) -> list[str]:
    """Return the LaTeX title of each list in `members`: that of its sweep row if unambiguous, or else its name."""
    titles = [_read_row_title(paths[0]) for paths in members]
    return [
        title if title and titles.count(title) == 1 and not name.startswith("mean(") else to_readable_name(name)
        for title, name in zip(titles, names, strict=True)
    ]


def _build_unique_names(members: list[list[Path]], get_parts: Callable[[Path], list[str]]) -> list[str]:
    """Name `members` by the shortest path suffixes, of equal depth, that distinguish them. Return [] if none do."""
    for depth in range(1, max(len(path.parts) for paths in members for path in paths) + 1):
        suffixes = [list(dict.fromkeys("/".join(get_parts(path)[-depth:]) for path in paths)) for paths in members]
        if len({suffix for names in suffixes for suffix in names}) == sum(map(len, suffixes)):
            return [names[0] if len(names) == 1 else f"mean({', '.join(names)})" for names in suffixes]
    return []


def _get_parts(path: Path) -> list[str]:
    return [*path.parent.parts, path.stem if path.is_file() else path.name]


def _get_row_parts(path: Path) -> list[str]:
    """Return the parts of `path` without those that a sweep adds: `seed-N`, and `run` for its only row."""
    parts = _get_parts(path)
    if not (path / "row.json").is_file():
        return parts
    *parents, name = parts
    if re.fullmatch(r"seed-\d+", parents[-1]):
        parents.pop()
    return parents if name == "run" else [*parents, name]


def _read_row_title(path: Path) -> str:
    """Return the title of the sweep row that the run in `path` belongs to, or "" if it is not part of a sweep."""
    sweep_directory = next((parent for parent in path.parents if (parent / "sweep.json").is_file()), None)
    if not sweep_directory or not (path / "row.json").is_file():
        return ""
    sweep, job = (json.loads(file.read_bytes()) for file in (sweep_directory / "sweep.json", path / "row.json"))
    return build_row_title(sweep, read_axis_keys(sweep_directory), job["label"], job["variant"])
