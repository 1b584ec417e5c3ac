"""Reader for the Deepfake Detection Challenge: training parts with metadata.json, and test sets with labels.csv."""

import json
from collections.abc import Iterator
from pathlib import Path

from forgery.data.listing import SPLIT_NAMES, Item, Listing, build_layout_error, require_directory
from forgery.data.readers.names import split_words
from forgery.data.readers.tables import read_rows
from forgery.errors import UserError

EXPECTED_LAYOUT = "dfdc_train_part_N/metadata.json, or a test set's labels.csv, beside the videos"


def read(root: str) -> Listing:
    directory = require_directory(root, EXPECTED_LAYOUT)
    metadata_files = _find_files(directory, "metadata.json")
    label_files = _find_files(directory, "labels.csv")
    if not metadata_files and not label_files:
        raise build_layout_error(directory, EXPECTED_LAYOUT)
    splits = {path: _parse_split(path.parent.relative_to(directory)) for path in label_files}
    if len(label_files) > 1 and (unassigned := [path for path, split in splits.items() if not split]):
        raise UserError(f"The split of {unassigned[0]} is unknown. Name its directory test or validation.")
    # The test set has a metadata.json with another schema.
    metadata_files = [path for path in metadata_files if path.with_name("labels.csv") not in label_files]
    items = list(_iter_training_items(metadata_files, "train" if label_files else ""))
    items += [item for path, split in splits.items() for item in _iter_evaluation_items(path, split or "test")]
    return Listing.from_existing_files("dfdc", directory, items)


def _find_files(root: Path, name: str) -> list[Path]:
    return sorted(path for prefix in ("", "*/", "*/*/") for path in root.glob(prefix + name))


def _parse_split(directory: Path) -> str:
    splits = {SPLIT_NAMES.get(word) for word in split_words(directory.as_posix())} & {"val", "test"}
    return str(splits.pop()) if len(splits) == 1 else ""


def _iter_training_items(metadata_files: list[Path], split: str) -> Iterator[Item]:
    videos = {}
    for path in metadata_files:
        try:
            for name, entry in json.loads(path.read_bytes()).items():
                videos[name] = path.parent / name, {"REAL": 0, "FAKE": 1}[entry["label"]], entry.get("original")
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{path} is invalid ({error!r}). Expected a label, REAL or FAKE, for each video") from error
    for name, (path, label, original) in videos.items():
        source = videos[original][0] if label and original in videos and videos[original][0].is_file() else None
        yield Item(path, label, original or name, "dfdc", split, source=source)


def _iter_evaluation_items(csv_path: Path, split: str) -> Iterator[Item]:
    for line, row in read_rows(csv_path, ["filename", "label"]):
        if row["label"] not in ("0", "1"):
            raise UserError(f"{csv_path}, line {line}: label is {row['label']!r}. Choices: 0, 1")
        yield Item(csv_path.parent / row["filename"], int(row["label"]), row["filename"], "dfdc", split)
