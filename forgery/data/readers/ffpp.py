"""Reader for FaceForensics++: videos or extracted frames, at any compression, with any subset of the methods."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from forgery.data.listing import (
    SEEDED_SPLIT_NOTE,
    SPLITS,
    Item,
    Listing,
    ReaderError,
    SplitMode,
    build_layout_error,
    format_missing_notes,
    require_directory,
)
from forgery.errors import UserError
from forgery.media.files import list_media_files
from forgery.media.video import sample_evenly
from forgery.plurals import format_count

EXPECTED_LAYOUT = (
    "original_sequences/youtube/<compression>/videos and "
    "manipulated_sequences/<method>/<compression>/videos, or original/ and <method>/"
)
METHODS = ("Deepfakes", "Face2Face", "FaceSwap", "NeuralTextures", "FaceShifter")
ACTORS_METHOD = "DeepFakeDetection"
COMPRESSION_SPELLINGS = {"c23": ["c23"], "raw": ["raw", "c0"], "c40": ["c40"]}
SPLITS_URL = "https://github.com/ondyari/FaceForensics/tree/master/dataset/splits"


def read(
    root: str,
    compression: Literal["raw", "c0", "c23", "c40"] | None = None,
    methods: Sequence[str] | None = None,
    splits: SplitMode = "official",
    extracted_frames: int | None = 32,
) -> Listing:
    """Read `root`. `compression` defaults to c23 if it exists, and `methods` to the existing YouTube methods.

    With the default `methods`, FaceShifter is test-only, as published results train on the other four.
    """
    directory = require_directory(root, EXPECTED_LAYOUT)
    items, notes = find_items(directory, compression, methods, extracted_frames)
    return apply_official_splits("ffpp", directory, items, notes, splits)


def find_items(
    root: Path,
    compression: str | None,
    methods: Sequence[str] | None,
    frame_count: int | None,
    cropped: bool = False,
    report_missing_masks: bool = True,
) -> tuple[list[Item], list[str]]:
    """Return the items under `root`, and notes on missing files. If `cropped`, read DeepfakeBench's copy."""
    if unknown := set(methods or ()) - {*METHODS, ACTORS_METHOD}:
        raise ReaderError(
            lambda key: (
                f"{key}.methods has {min(unknown)}, which is not a FaceForensics++ method. "
                f"Choices: {', '.join(METHODS)}, {ACTORS_METHOD}"
            )
        )
    held_out_method = "FaceShifter" if methods is None else None
    methods = METHODS if methods is None else methods
    is_flat = (root / "original").is_dir() and not any(root.glob("*_sequences"))  # the layout of Kaggle's copy
    spellings, notes = [], []
    if not is_flat:
        compression = _select_compression(root, compression)
        spellings = COMPRESSION_SPELLINGS[compression]
        notes.append(f"compression {compression}.")
    real_patterns = ["original_sequences/actors"] if ACTORS_METHOD in methods else []
    if list(methods) != [ACTORS_METHOD]:
        real_patterns += ["original_sequences/youtube", "original_sequences"]  # older downloads have no youtube/
    real_directories = [path for pattern in real_patterns for path in _find_directories(root, pattern, spellings)]
    reals = _find_videos([root / "original"]) if is_flat else _find_clips(real_directories, cropped)
    clips = [Item(path, 0, name.split("__")[0]) for name, path in reals.items()]
    if not reals:
        notes.append("the real videos are missing.")
    for method in methods:
        directories = _find_directories(root, f"manipulated_sequences/{method}", spellings)
        fake_paths = _find_videos([root / method]) if is_flat else _find_clips(directories, cropped)
        masks = _find_clips([root / f"manipulated_sequences/{method}/masks"], cropped)
        if cropped:
            masks |= {path.name: path for directory in directories for path in directory.glob("masks/*/")}
        # DeepfakeBench cropped reals and fakes separately, and the actors' fakes start at an unknown source frame.
        has_sources = not cropped and method != ACTORS_METHOD
        sources = reals if has_sources else {}
        fakes = [_build_fake_item(name, path, method, sources, masks) for name, path in fake_paths.items()]
        clips += [fake._replace(is_held_out=method == held_out_method) for fake in fakes]
        if not fakes:
            notes.append(f"{method} is missing.")
        if report_missing_masks:
            notes += format_missing_notes(sum(not fake.mask for fake in fakes), len(fakes), f"{method} mask")
        if has_sources and (unpaired_count := sum(not fake.source for fake in fakes)):
            notes.append(
                f"no source for {format_count(unpaired_count, f'{method} video')}, so the fake's face box is used."
            )
    return [item for clip in clips for item in _expand_clip(clip._replace(cropped=cropped), frame_count)], notes


def _select_compression(root: Path, requested: str | None) -> str:
    available = [
        name
        for name, spellings in COMPRESSION_SPELLINGS.items()
        if any(_find_directories(root, pattern, spellings) for pattern in ("*_sequences/*", "original_sequences"))
    ]
    if not available:
        raise build_layout_error(root, EXPECTED_LAYOUT)
    compression = "raw" if requested == "c0" else requested or available[0]
    if compression not in available:
        raise UserError(f"{root} has no files for compression={requested}. Choices: {', '.join(available)}")
    return compression


def _build_fake_item(name: str, path: Path, method: str, sources: dict[str, Path], masks: dict[str, Path]) -> Item:
    # In 000_003, and in the actors' 01_02__scene__KEY, the first id is the target video.
    target, _, donor = name.partition("__")[0].partition("_")
    return Item(
        path, 1, target, method, donor=donor, source=sources.get(target), mask=masks.get(name), mask_rule="shaded"
    )


def _find_directories(root: Path, pattern: str, spellings: list[str]) -> list[Path]:
    return [path for spelling in spellings for path in root.glob(f"{pattern}/{spelling}/")]


def _find_clips(directories: list[Path], cropped: bool) -> dict[str, Path]:
    """Map each clip's name to its video file, or to its frame directory if `cropped` or the file is missing."""
    frame_directories = {
        path.name: path
        for directory in directories
        for subdirectory in ("images", "frames")
        for path in sorted(directory.glob(f"{subdirectory}/[!.]*/"))
    }
    if cropped:
        return frame_directories
    return frame_directories | _find_videos([directory / "videos" for directory in directories])


def _find_videos(directories: list[Path]) -> dict[str, Path]:
    return {path.stem: path for directory in directories for path in list_media_files(directory)}


def _expand_clip(clip: Item, frame_count: int | None) -> Iterator[Item]:
    """Yield `clip` if it is a video, or else `frame_count` evenly spaced frames, paired with their sources by name."""
    if clip.path.is_file():
        yield clip._replace(source=_find_file(clip.source), mask=_find_file(clip.mask))
        return
    frames = list_media_files(clip.path)  # sorted by name: the frame selection of stored runs depends on it
    video = f"{clip.kind if clip.label else 'real'}/{clip.path.name}"  # several methods share a video's name
    for index in sample_evenly(len(frames), frame_count or len(frames)):
        frame = frames[index]
        source, mask = (_find_file(directory and directory / frame.name) for directory in (clip.source, clip.mask))
        yield clip._replace(path=frame, video=video, source=source, mask=mask)


def _find_file(path: Path | None) -> Path | None:
    return path if path and path.is_file() else None


def apply_official_splits(name: str, root: Path, items: list[Item], notes: list[str], splits: SplitMode) -> Listing:
    if splits == "seeded":
        return Listing(name, root, items, [*notes, SEEDED_SPLIT_NOTE])
    split_files, split_by_video = _find_split_files(root), read_official_splits(root)
    missing_split = ""
    if missing_files := ", ".join(f"{split}.json" for split in SPLITS if split not in split_files):
        missing_split = f"root={root} has no {missing_files}. Download the splits from {SPLITS_URL}"
    missing_videos = split_by_video.keys() - {item.person for item in items}
    notes = notes + format_missing_notes(len(missing_videos), len(split_by_video), "listed video")
    items = [item._replace(split=split_by_video.get(item.person, "")) for item in items]
    return Listing(name, root, items, notes, missing_split)


def read_official_splits(root: Path) -> dict[str, str]:
    """Map each video id in the split files under `root` to its split."""
    return {video: split for split, path in _find_split_files(root).items() for video in _read_split_file(path)}


def _find_split_files(root: Path) -> dict[str, Path]:
    return {
        split: path
        for split in SPLITS
        for path in (root / f"{split}.json", root / f"splits/{split}.json")
        if path.is_file()
    }


def _read_split_file(path: Path) -> list[str]:
    try:
        return [video for first, second in json.loads(path.read_bytes()) for video in (first, second)]
    except (ValueError, TypeError) as error:
        raise UserError(f'{path} is invalid ({error}). Expected a list of pairs such as ["071", "054"]') from error
