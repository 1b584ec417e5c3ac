"""Reader for a JSON list of DeepfakeBench or DF40: {dataset: {class: {split: {video: {"frames": [paths]}}}}}.

For FaceForensics++, the videos are nested under a further level for the compression.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any, Literal, NamedTuple

from forgery.data.listing import (
    CLASS_NAMES,
    Item,
    Listing,
    MaskRule,
    ReaderError,
    format_missing_class_error,
    format_missing_notes,
    require_directory,
)
from forgery.data.readers.df40 import FAMILIES
from forgery.data.readers.frame_directories import keep_first_frames, parse_donor, sample_frame_paths
from forgery.data.readers.listed_paths import ListedPathResolver
from forgery.errors import UserError

EXPECTED_FILE = "a list from dataset_json/, such as Celeb-DF-v2.json"
# These lists repeat test videos under `val` and `train`, and training videos under `val`. The first split applies.
SPLIT_PRECEDENCE = ("test", "train", "val")
# For each scope: the pattern of its ids, and the directories that mark a listed path as derived from that benchmark.
BENCHMARKS = {
    "ffpp": (r"\d{2,3}", {"original_sequences", "manipulated_sequences", "faceforensics++", "ff", "df40_train"}),
    "celebdf": (r"id\d+|\d{5}", {"celeb-real", "youtube-real", "celeb-synthesis", "cdf", "cdfv2"}),
}


class VideoEntry(NamedTuple):
    class_name: str  # such as FF-real or simswap_Fake
    label: int
    split: str
    name: str
    frames: list[str]
    masks: list[str]

    @property
    def person(self) -> str:
        return self.name.split("_")[0]


def read(
    root: str,
    base_root: str,
    compression: Literal["raw", "c23", "c40"] = "c23",
    extracted_frames: int | None = 32,
    first_frames: int | None = None,
    before_0_4: bool = False,
) -> Listing:
    """Read the JSON file `root`. `base_root`, the datasets' parent directory, replaces each listed path's prefix.

    `before_0_4` occurs only in migrated runs. It ignores masks and renamed directories, and accepts a missing class.
    """
    json_path = Path(root).expanduser()
    base_directory = require_directory(base_root, "the dataset directories in the list")
    if not json_path.is_file():
        raise UserError(f"root={json_path} is not a file. Expected {EXPECTED_FILE}")
    try:
        [classes] = json.loads(json_path.read_bytes()).values()
        videos = list(_iter_videos(classes, compression))
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise UserError(f"root={json_path} cannot be parsed ({error!r}). Expected {EXPECTED_FILE}") from error
    resolver = ListedPathResolver(base_directory, follows_renames=not before_0_4)
    class_by_path: dict[Path, str] = {}
    items, missing_videos = [], []
    for video in videos:
        if not (paths := resolver.resolve_paths(video.frames, bool(video.label))):
            missing_videos.append(video)
        has_masks = paths and video.label and video.masks and not before_0_4
        masks = {path.stem: path for path in resolver.resolve_paths(video.masks, True)} if has_masks else {}
        for path in sample_frame_paths(paths, None if first_frames else extracted_frames):
            if class_by_path.setdefault(path, video.class_name) != video.class_name:
                raise _build_ambiguity_error(path, [class_by_path[path], video.class_name], base_root)
            items.append(_build_item(path, masks.get(path.stem), video))
    errors = {} if before_0_4 else _describe_missing_classes(missing_videos, items, json_path)
    # Without the files of a train or val class, the list still serves for testing.
    if message := errors.get("") or errors.get("test"):
        raise UserError(message)
    notes = format_missing_notes(len(missing_videos), len(videos), "listed video")
    listing = Listing(json_path.stem, base_directory, items, notes, errors.get("train") or errors.get("val", ""))
    for scope in BENCHMARKS:
        listing.share_identities(scope, (video.person for video in videos if _is_from_benchmark(video, scope)))
    return keep_first_frames(listing, first_frames)


def _describe_missing_classes(missing_videos: list[VideoEntry], items: list[Item], json_path: Path) -> dict[str, str]:
    """Map each split with items that lost all videos of a class to an error. The key "" is the whole list."""
    present_classes = {(split, item.label) for item in items for split in ("", item.split)}
    return {
        split: format_missing_class_error(
            json_path, f"{CLASS_NAMES[video.label]} {split}".strip() + " video", video.frames[0]
        )
        for video in missing_videos
        for split in ("", video.split)
        if (split, video.label) not in present_classes and (not split or (split, 1 - video.label) in present_classes)
    }


def _is_from_benchmark(video: VideoEntry, scope: str) -> bool:
    id_pattern, directories = BENCHMARKS[scope]
    parts = PureWindowsPath(video.frames[0].lower()).parts
    return bool(re.fullmatch(id_pattern, video.person)) and not directories.isdisjoint(parts)


def _build_ambiguity_error(path: Path, class_names: list[str], base_root: str) -> ReaderError:
    return ReaderError(
        lambda key: (
            f"{path} matches two classes, {' and '.join(class_names)}. "
            f"Set {key}.base_root to a parent directory of {base_root}."
        )
    )


def _iter_videos(classes: dict[str, Any], compression: str) -> Iterator[VideoEntry]:
    for class_name, splits in classes.items():
        first_frames: set[str] = set()
        for split in SPLIT_PRECEDENCE:
            entries = splits.get(split, {})
            if entries.keys() & {"raw", "c23", "c40"}:
                entries = entries[compression]
            for name, entry in entries.items():
                # Among its validation videos, DFDC's list has keys that are not videos.
                if isinstance(entry, dict) and entry["frames"] and min(entry["frames"]) not in first_frames:
                    first_frames.add(min(entry["frames"]))
                    masks = entry.get("masks") or []
                    yield VideoEntry(class_name, _parse_label(class_name), split, name, entry["frames"], masks)


def _parse_label(class_name: str) -> int:
    if class_name.lower().endswith("real"):
        return 0
    if "fake" in class_name.lower() or class_name.startswith("FF-"):
        return 1
    raise UserError(
        f"The label of the list's class {class_name!r} is unknown. Expected a name that ends in 'real', contains "
        "'fake' or starts with 'FF-'."
    )


def _build_item(path: Path, mask: Path | None, video: VideoEntry) -> Item:
    video_id = f"{video.class_name}/{video.split}/{video.name}"
    item = Item(path, video.label, video.person, video.class_name, video.split, video=video_id, cropped=True)
    if not video.label:
        return item
    family = FAMILIES.get(video.class_name.lower().removesuffix("_fake"), "")
    mask_rule: MaskRule = "whole" if family == "generated" else "shaded" if mask else "file"
    return item._replace(donor=parse_donor(video.name), family=family, mask=mask, mask_rule=mask_rule)
