"""split.csv: the split of every listed file, by relative path, so that it applies on another machine."""

import os
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

import numpy as np
import pandas as pd

from forgery.data.cache.prepare import CropDataset
from forgery.data.listing import CLASS_NAMES, EXCLUDED_SPLIT, SPLITS, Listing
from forgery.data.readers.tables import get_config_key, read_rows
from forgery.data.splits.assign import compute_split_groups
from forgery.errors import UserError
from forgery.plurals import format_count
from forgery.result_warnings import ResultWarning
from forgery.storage.tables import FORMULA_PREFIX, write_csv

COLUMNS = ["config_key", "path", "label", "split", "person", "donor", "video", "kind", "mask", "source", "whole"]
PATH_COLUMNS = ["path", "person", "donor", "video", "mask", "source"]  # a reader may name an identity by its path
ABSOLUTE_PATH = r"/|[A-Za-z]:\\|\\\\"


def build_file_table(config_key: str, listing: Listing, other_roots: Mapping[str, str]) -> pd.DataFrame:
    """Return the rows of `listing` for split.csv, without `split`, indexed by dataset name and local path.

    A path is relative to the listing's root, or to one of `other_roots` and prefixed with its key. The remaining paths
    are relative to their common parent directory.
    """
    items = listing.items.drop_duplicates("path")
    paths = items.assign(mask=items["mask"].where(items.mask_rule == "file", ""))[PATH_COLUMNS].astype(str)
    for prefix, root in [("", str(listing.root)), *((f"{key}/", root) for key, root in other_roots.items())]:
        paths = _replace_root(paths, root, prefix)
    if absolute_paths := [path for _, column in paths.items() for path in column[column.str.match(ABSOLUTE_PATH)]]:
        paths = _replace_root(paths, os.path.commonpath([PurePath(path).parent for path in absolute_paths]), "")
    table = paths.assign(
        config_key=config_key,
        label=np.take(CLASS_NAMES, items.label),
        kind=items.kind,
        whole=np.where(items.mask_rule == "whole", "yes", ""),
    )
    return table.set_axis(pd.MultiIndex.from_arrays([[listing.name] * len(items), items.path]))


def _replace_root(paths: pd.DataFrame, root: str, prefix: str) -> pd.DataFrame:
    root = root.rstrip(os.sep) + os.sep
    return paths.apply(
        lambda column: column.mask(
            column.str.startswith(root), prefix + column.str.removeprefix(root).str.replace(os.sep, "/")
        )
    )


def write_split_file(files: pd.DataFrame, data: CropDataset, path: Path) -> None:
    """Write `files`, from `build_file_table`, to `path` with their splits in `data`."""
    table = files.assign(split=_get_file_splits(data).reindex(files.index, fill_value=EXCLUDED_SPLIT))[COLUMNS]
    for column in ("path", "mask", "source"):  # unlike the apostrophe of `write_csv`, this prefix keeps a path valid
        table[column] = table[column].str.replace(f"^({FORMULA_PREFIX})", r"./\1", regex=True)
    write_csv(path, table)


def _get_file_splits(data: CropDataset) -> pd.Series:
    return data.manifest.drop_duplicates(["dataset", "path"]).set_index(["dataset", "path"]).split.astype(str)


def read_pinned_splits(path: Path, files: pd.DataFrame, used_splits: Sequence[str], uses_fakes: bool) -> pd.Series:
    """Return the split that the CSV file `path` gives each of `files`. Raise a UserError unless the two agree.

    A `test.NAME` dataset may be absent from either. A file outside `used_splits` need not exist, and is excluded.
    """
    pinned = _parse_split_file(path)
    pinned["is_used"] = pinned.split.isin(used_splits) & (uses_fakes | (pinned.label != "fake"))
    is_test_only = pinned.config_key.str.startswith("test.")
    if len(trained := pinned[is_test_only & pinned.split.isin(["train", "val"])]):
        row = trained.iloc[0]
        raise UserError(f"{path}, line {row.line}: split={row.split}, but {row.config_key} is only tested on")
    pinned = pinned[~is_test_only | pinned.config_key.isin(files.config_key)]
    files = files[~files.config_key.str.startswith("test.") | files.config_key.isin(pinned.config_key)]
    file_keys = pd.MultiIndex.from_arrays([files.config_key, files.path.map(_normalise_path)])
    pinned = pinned.set_index(["config_key", "path"])
    if len(missing := pinned[pinned.is_used & ~pinned.index.isin(file_keys)]):
        config_key, name = missing.index[0]
        raise UserError(
            f"split.file={path} lists {format_count(len(missing), 'file')} that this job's data lacks, such as {name} "
            f"of `{config_key}` in line {missing.line.iloc[0]}. Check that dataset's root and options, or set the "
            f"split of those rows to {EXCLUDED_SPLIT}."
        )
    if len(unlisted := file_keys[~file_keys.isin(pinned.index)]):
        config_key, name = unlisted[0]
        raise UserError(
            f"split.file={path} has no row for {format_count(len(unlisted), 'file')} of this job's data, such as "
            f"{name} of `{config_key}`. Add a row for each, with split={EXCLUDED_SPLIT} to leave it out."
        )
    pinned = pinned.reindex(file_keys)
    if len(relabelled := pinned[(pinned.label != "") & (pinned.label != files.label.to_numpy())]):
        raise UserError(
            f"{path}, line {relabelled.line.iloc[0]}: {relabelled.index[0][1]} has label={relabelled.label.iloc[0]}, "
            "which is not its label in this job's data"
        )
    if not pinned.is_used.any():
        raise UserError(f"split.file={path} has no file of this job's data with split={' or '.join(used_splits)}")
    return pinned.split.where(pinned.is_used, EXCLUDED_SPLIT).set_axis(files.index)


def _parse_split_file(path: Path) -> pd.DataFrame:
    if not path.is_file():
        raise UserError(f"split.file={path} is not a file. Expected the split.csv of a run")
    rows: dict[tuple[str, str], tuple[str, str, int]] = {}
    for line, row in read_rows(path, ["path", "split"]):
        split, choices = row["split"].lower(), (*SPLITS, EXCLUDED_SPLIT)
        if split not in choices:
            raise UserError(f"{path}, line {line}: split is {row['split']!r}. Choices: {', '.join(choices)}")
        key, values = (
            (get_config_key(row, "data"), _normalise_path(row["path"])),
            (split, row.get("label", "").lower()),
        )
        if rows.setdefault(key, (*values, line))[:2] != values:
            raise UserError(
                f"{path}, line {line}: path={row['path']} has another split or label in line {rows[key][2]}"
            )
    if not rows:
        raise UserError(f"split.file={path} has a header but no rows")
    columns = ["config_key", "path", "split", "label", "line"]
    return pd.DataFrame([(*key, *values) for key, values in rows.items()], columns=columns)


def _normalise_path(path: str) -> str:
    """Compose accents, which macOS decomposes, and strip whitespace, as `read_rows` does."""
    return unicodedata.normalize("NFC", path).strip().replace("\\", "/").removeprefix("./")


def select_pinned_test_files(listings: list[Listing], splits: pd.Series) -> list[Listing]:
    """Reduce the `listings` that `splits` covers to their test files, and return those that still have files."""
    pinned_names = splits.index.unique(0)
    for listing in listings:
        if listing.name in pinned_names:
            listing.items = listing.items[listing.items.path.map(splits[listing.name]) == "test"].assign(split="test")
    return [listing for listing in listings if len(listing.items)]


def drop_excluded_files(data: CropDataset, splits: pd.Series) -> CropDataset:
    return data.filter_rows(_get_row_splits(data, splits) != EXCLUDED_SPLIT)


def apply_pinned_splits(data: CropDataset, splits: pd.Series) -> CropDataset:
    """Return `data` with `splits`, from `read_pinned_splits`, and without the excluded files."""
    manifest = data.manifest.assign(group=compute_split_groups(data.manifest), is_seeded=False)
    data = drop_excluded_files(replace(data, manifest=manifest), splits)
    return replace(data, manifest=data.manifest.assign(split=pd.Categorical(_get_row_splits(data, splits), SPLITS)))


def _get_row_splits(data: CropDataset, splits: pd.Series) -> np.ndarray:
    return splits.reindex(pd.MultiIndex.from_frame(data.manifest[["dataset", "path"]])).to_numpy()


def add_deviation_warning(data: CropDataset, splits: pd.Series) -> CropDataset:
    """Add a warning to `data` if a file is not in the split that `splits` gives it."""
    count = (_get_file_splits(data).reindex(splits.index, fill_value=EXCLUDED_SPLIT) != splits).sum()
    text = (
        f"The split differs from split.file in {format_count(count, 'file')}, which yielded no face here or would "
        "leak training data. Compare it with this run's split.csv."
    )
    return data.add_note(ResultWarning("lost_files", text)) if count else data
