"""Reader for CelebA's aligned images, from its authors or from Kaggle. It has only real faces."""

import re
from pathlib import Path

from forgery.data.listing import (
    Item,
    Listing,
    SplitMode,
    build_layout_error,
    format_missing_notes,
    require_directory,
)
from forgery.errors import UserError
from forgery.media.files import list_media_files

EXPECTED_LAYOUT = "img_align_celeba/000001.jpg, list_eval_partition.txt and identity_CelebA.txt"
SPLIT_BY_PARTITION = {"0": "train", "1": "val", "2": "test"}


def read(root: str, splits: SplitMode = "official") -> Listing:
    directory = require_directory(root, EXPECTED_LAYOUT)
    images = [path for parent in _find_paths(directory, "img_align_celeba") for path in list_media_files(parent)]
    if not images:
        raise build_layout_error(directory, EXPECTED_LAYOUT)
    identities = _read_annotations(directory, "identity_CelebA")
    partitions = _read_annotations(directory, "list_eval_partition") if splits == "official" else {}
    if unknown := set(partitions.values()) - SPLIT_BY_PARTITION.keys():
        raise UserError(f"list_eval_partition in {directory} has the partition {min(unknown)}. Choices: 0, 1, 2")
    notes = [] if identities else ["identity_CelebA.txt is missing, so identities come only from face matching."]
    notes += format_missing_notes(
        len(partitions.keys() - {path.stem for path in images}), len(partitions), "listed image"
    )
    missing_split = ""
    if splits == "official" and not partitions:
        missing_split = (
            f"root={directory} has no list_eval_partition.txt. Download it from "
            f"https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html"
        )
    items = (
        Item(
            path,
            0,
            identities.get(path.stem, path.name),
            split=SPLIT_BY_PARTITION.get(partitions.get(path.stem, ""), ""),
        )
        for path in dict.fromkeys(images)
    )
    return Listing("celeba", directory, items, notes, missing_split)


def _find_paths(root: Path, pattern: str) -> list[Path]:
    return [path for prefix in ("", "Img/", "Eval/", "Anno/") for path in root.glob(prefix + pattern)]


def _read_annotations(root: Path, stem: str) -> dict[str, str]:
    """Map each image's stem to its number in `stem`.txt or `stem`.csv. The pattern skips Kaggle's header line."""
    paths = _find_paths(root, f"{stem}.txt") + _find_paths(root, f"{stem}.csv")
    return dict(re.findall(r"(\d+)\.\w+[ \t,]+(\d+)", paths[0].read_text("utf-8", "replace"))) if paths else {}
