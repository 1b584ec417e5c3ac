"""Reader for a user's directory tree. docs/data.md shows the layouts. An ambiguous directory name raises an error."""

import json
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Literal

from forgery.data.listing import (
    Item,
    Listing,
    MaskRule,
    ReaderError,
    build_layout_error,
    require_directory,
    resolve_split_names,
)
from forgery.data.readers import csv, ffpp
from forgery.data.readers.names import ParsedName, has_class_hint, parse_name
from forgery.errors import UserError
from forgery.media.files import is_video, scan_directory
from forgery.plurals import format_count

EXPECTED_LAYOUT = "real/ and fake/ with images or videos, or only real faces"
MIN_IDENTITY_DIRECTORIES = 10
MAX_NAMES_IN_ERROR = 12
MASK_SUFFIX = re.compile(r"[._-]mask$", re.IGNORECASE)
NUMBERED_FRAME = re.compile(r"(frame[-_ ]?)?\d+", re.IGNORECASE)  # in one video's frame directory
NAMED_FRAME = re.compile(r"(.+)[-_ ]frame[-_ ]?\d+", re.IGNORECASE)  # prefixed with its video's name
Names = Sequence[str]
PathIndex = dict[tuple[str, ...], list[Path]]


@dataclass(frozen=True)
class _ParsedPath:
    path: Path
    role: str
    split: str
    outer_names: tuple[str, ...]  # the unrecognised directories above the one that gives `role`; all, without a role
    inner_names: tuple[str, ...]  # those below it
    stem: str

    @property
    def lookup_keys(self) -> list[tuple[str, ...]]:
        """Return the keys under which a mask or source is looked up, the most specific first."""
        return [(self.split, *self.inner_names[start:], self.stem) for start in range(len(self.inner_names) + 1)]


def read(
    root: str,
    whole: str | Names = (),
    subfolders: Literal["auto", "types", "people"] = "auto",
    person: str | None = None,
    real: Names = (),
    fake: Names = (),
    train: Names = (),
    val: Names = (),
    test: Names = (),
    ignore: Names = (),
) -> Listing:
    """Read `root`. `whole` lists the fully synthetic fake types, and `person` is a regex on the relative path.

    `real`, `fake`, `train`, `val`, `test` and `ignore` assign directories whose names are not recognised.
    """
    directory = require_directory(root, EXPECTED_LAYOUT)
    if (directory / "forge.json").is_file():
        return _read_forge_output(directory)
    overrides: dict[str, ParsedName] = {}
    for role, names in [("real", real), ("fake", fake), ("ignore", ignore)]:
        overrides |= dict.fromkeys(names, ParsedName(role=role))
    for split, names in [("train", train), ("val", val), ("test", test)]:
        overrides |= dict.fromkeys(names, ParsedName(split=split))
    scan = scan_directory(directory)
    files = [file for path in scan.files if (file := _parse_path(path, directory, overrides)).role != "ignore"]
    if not files:
        raise build_layout_error(directory, EXPECTED_LAYOUT)
    _validate_class_directories(files)
    files = _merge_outer_directories(files, subfolders)
    notes = list(scan.format_notes())
    face_files = [file for file in files if file.role in ("real", "fake")]
    unlabelled = [file for file in files if not file.role]
    if not face_files:
        face_files = [replace(file, inner_names=file.outer_names) for file in unlabelled]
        subfolders = "people"
        notes.append("no directory is named real or fake, so every file is labelled real.")
    elif unlabelled:
        count = format_count(len(unlabelled), "file")
        notes.append(f"excluded {count} outside the class directories, such as {unlabelled[0].path}.")
    by_identity = _has_identity_directories(face_files) if subfolders == "auto" else subfolders == "people"
    synthetic_types = [whole] if isinstance(whole, str) else whole
    items = list(_iter_items(face_files, files, {name.lower() for name in synthetic_types}, by_identity))
    fake_types = {item.kind.lower() for item in items if item.label}
    if unknown := [name for name in synthetic_types if name.lower() not in fake_types]:
        raise ReaderError(
            lambda key: (
                f"{key}.whole has unknown fake types: {', '.join(unknown)}. Choices: {', '.join(sorted(fake_types))}"
            )
        )
    if person:
        items = [item._replace(person=_match_identity(person, item.path.relative_to(directory))) for item in items]
    paired = {path for item in items for path in (item.mask, item.source)}
    if unpaired := [file.path for file in files if file.role in ("mask", "source") and file.path not in paired]:
        notes.append(f"no fake matches {format_count(len(unpaired), 'mask or source file')}, such as {unpaired[0]}.")
    return Listing(directory.resolve().name, directory, items, notes, scope=str(directory.resolve()))


def _read_forge_output(directory: Path) -> Listing:
    """Read the list.csv that `forgery forge` writes last. Unlike the directory tree, it has each fake's donor."""
    if not (directory / "list.csv").is_file():
        raise UserError(
            f"root={directory} has no list.csv, so `forgery forge` has not finished. Run the same command to resume."
        )
    listing = csv.read(str(directory / "list.csv"), ignore=["original", "frame", "source_person", "target_person"])
    listing.name = directory.resolve().name
    return listing


def _parse_path(path: Path, root: Path, overrides: dict[str, ParsedName]) -> _ParsedPath:
    role, split = "", ""
    outer_names: list[str] = []
    inner_names: list[str] = []
    for name in path.relative_to(root).parts[:-1]:
        parsed = overrides.get(name) or parse_name(name)
        if "ignore" in (role, parsed.role):
            role = "ignore"
        elif {role, parsed.role} == {"real", "fake"}:
            raise _build_nesting_error(path, "both a real and a fake directory")
        elif parsed.role and (not role or (role == "fake" and parsed.role in ("mask", "source"))):
            role = parsed.role
            if name in overrides and role == "fake":
                inner_names.append(name)  # the name is also the fake type
        elif parsed.role or not parsed.split:
            (inner_names if role else outer_names).append(name)
        if split and parsed.split and not parsed.role:
            resolved_splits = resolve_split_names({split, parsed.split})
            if resolved_splits[split] != resolved_splits[parsed.split]:
                raise _build_nesting_error(path, f"the directories of two splits, {split} and {parsed.split}")
        split = split or parsed.split
    stem = MASK_SUFFIX.sub("", path.stem)
    if stem != path.stem and role != "real":
        role = "mask"
    return _ParsedPath(path, role, split, tuple(outer_names), tuple(inner_names), stem)


def _build_nesting_error(path: Path, conflict: str) -> ReaderError:
    return ReaderError(lambda key: f"{path} is in {conflict}. Set {key}.root to a directory below the outer one.")


def _validate_class_directories(files: list[_ParsedPath]) -> None:
    """Raise an error for directories whose label is unknown. Ancestors of the class directories need no label."""
    labelled_parents = {file.outer_names for file in files if file.role in ("real", "fake")}
    unlabelled_parents = {file.outer_names for file in files if not file.role}
    if labelled_parents:
        ancestors = {parts[:depth] for parts in labelled_parents for depth in range(len(parts) + 1)}
        names = {
            next(name for depth, name in enumerate(parts, 1) if parts[:depth] not in ancestors)
            for parts in unlabelled_parents - ancestors
        }
    else:
        names = {name for parts in unlabelled_parents for name in parts}
        names = names if names == {"0", "1"} else set(filter(has_class_hint, names))
    if names:
        hint = " For FaceForensics++, use data=ffpp." if names & set(ffpp.METHODS) else ""
        raise ReaderError(
            lambda key: (
                f"The label of these directories is unknown: {_format_names(names)}. Set it with "
                f"{_format_override(f'{key}.fake', names)}, or likewise with +{key}.real= or +{key}.ignore=.{hint}"
            )
        )


def _merge_outer_directories(files: list[_ParsedPath], subfolders: str) -> list[_ParsedPath]:
    """Prepend each file's `outer_names` to its `inner_names`, except the prefix that all labelled files share."""
    parents = {file.outer_names for file in files if file.role in ("real", "fake")}
    prefix_length = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*parents, strict=False))))
    if subfolders == "auto" and (names := {parts[prefix_length] for parts in parents if len(parts) > prefix_length}):
        raise ReaderError(
            lambda key: (
                f"These parents of class directories are not recognised: {_format_names(names)}. If they are "
                f"splits, assign each, as in {_format_override(f'{key}.test', [max(names)])}. Otherwise set "
                f"{key}.subfolders to types or people."
            )
        )
    return [
        replace(file, inner_names=file.outer_names[prefix_length:] + file.inner_names) if file.role else file
        for file in files
    ]


def _format_names(names: Iterable[str]) -> str:
    return ", ".join(sorted(names)[:MAX_NAMES_IN_ERROR])


def _format_override(key: str, names: Iterable[str]) -> str:
    value = json.dumps(sorted(names)[:MAX_NAMES_IN_ERROR], ensure_ascii=False, separators=(",", ":"))
    return shlex.quote(f"+{key}={value}")


def _has_identity_directories(files: list[_ParsedPath]) -> bool:
    """Return whether the class subdirectories of `files` are identities or videos, and not fake types.

    They are if they are numerous, repeat file names (every video has a frame 0), or occur in both classes.
    """
    real_files = {
        (file.inner_names[0], file.stem) for file in files if file.role == "real" and len(file.inner_names) == 1
    }
    max_repeats = max(Counter(stem for _, stem in real_files).values(), default=0)
    real_names, fake_names = (
        {file.inner_names[:1] for file in files if file.role == role} for role in ("real", "fake")
    )
    occur_in_both = len(fake_names) >= 3 and fake_names <= real_names
    return max_repeats >= 3 or len(real_names) >= MIN_IDENTITY_DIRECTORIES or occur_in_both


def _iter_items(
    face_files: list[_ParsedPath], all_files: list[_ParsedPath], synthetic_types: set[str], by_identity: bool
) -> Iterator[Item]:
    masks, sources = (_index_paths(all_files, role) for role in ("mask", "source"))
    splits = resolve_split_names({file.split for file in face_files})
    if set(splits.values()) <= {"", "train"}:  # without other splits, training_real and training_fake are class names
        splits = dict.fromkeys(splits, "")
    real_top_names = {file.inner_names[0] for file in face_files if file.inner_names and file.role != "fake"}
    fake_leaf_names = {file.inner_names[-1] for file in face_files if len(file.inner_names) > 1 and file.role == "fake"}
    for file in face_files:
        top_name = file.inner_names[0] if file.inner_names else ""
        leaf_name = file.inner_names[-1] if len(file.inner_names) > 1 else ""
        if leaf_name:
            is_top_identity = by_identity and top_name in real_top_names
        else:
            is_top_identity = by_identity or top_name in fake_leaf_names
        fake_type = "fake" if is_top_identity else top_name or "fake"
        split = splits[file.split]
        # Within a split, files with one stem share an identity, as a fake is often named after its source.
        identity = (top_name if is_top_identity else leaf_name) or f"{split}/{file.stem}".removeprefix("/")
        has_identity_directory = is_top_identity or bool(leaf_name)
        video = ""
        if not is_video(file.path):
            video_directory = "/".join([split, file.role, *file.inner_names])
            if match := NAMED_FRAME.fullmatch(file.stem):
                video = f"{video_directory}/{match[1]}"
                if not has_identity_directory:
                    identity = f"{split}/{match[1]}".removeprefix("/")
            elif has_identity_directory and file.inner_names and NUMBERED_FRAME.fullmatch(file.stem):
                video = video_directory
        item = Item(file.path, int(file.role == "fake"), identity, fake_type, split, video=video.lstrip("/"))
        if item.label:
            mask = _find_paired_path(file, masks)
            mask_rule: MaskRule = "whole" if fake_type.lower() in synthetic_types else "file" if mask else "difference"
            item = item._replace(mask=mask, source=_find_paired_path(file, sources), mask_rule=mask_rule)
        yield item


def _index_paths(files: list[_ParsedPath], role: str) -> PathIndex:
    index = defaultdict(list)
    for file in files:
        if file.role == role:
            index[file.lookup_keys[0]].append(file.path)
    return index


def _find_paired_path(file: _ParsedPath, index: PathIndex) -> Path | None:
    keys = file.lookup_keys + [("", *key[1:]) for key in file.lookup_keys]
    paths = (path for key in keys for path in index.get(key, []))
    return next((path for path in paths if is_video(path) == is_video(file.path)), None)


def _match_identity(pattern: str, path: Path) -> str:
    try:
        match = re.search(pattern, path.as_posix())
    except re.error as error:
        reason = str(error)
        raise ReaderError(lambda key: f"{key}.person={pattern} is not a regular expression: {reason}") from error
    if not match:
        raise ReaderError(lambda key: f"{key}.person={pattern} does not match {path}. It must match every file.")
    return match[match.lastindex or 0]
