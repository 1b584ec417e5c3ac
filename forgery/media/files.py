"""Discovery of image and video files in a directory tree."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

DirectoryId = tuple[int, int]  # (st_dev, st_ino)

IMAGE_SUFFIXES = frozenset(
    [
        ".jpg",
        ".jpeg",
        ".jfif",
        ".png",
        ".webp",
        ".avif",
        ".bmp",
        ".tif",
        ".tiff",
        ".heic",
        ".heif",
        ".gif",
        ".ppm",
        ".jp2",
    ]
)
VIDEO_SUFFIXES = frozenset(
    [".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".wmv", ".3gp", ".mts", ".m2ts", ".ts", ".flv"]
)
# Each directory of images that forgery writes, and the sibling file that identifies it.
OUTPUT_DIRECTORY_MARKERS = {"overlays": "predictions.jsonl", "pictures": "run.json"}


def is_video(path: str | Path) -> bool:
    return Path(path).suffix.lower() in VIDEO_SUFFIXES


def to_utf8_text(name: str | Path) -> str:
    r"""Return `name` with each byte that is not valid UTF-8 escaped, as in `caf\xe9.jpg`."""
    return str(name).encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def get_mask_path(output: Path) -> Path:
    return output.with_name(f"{output.stem}.mask{output.suffix if is_video(output) else '.png'}")


@dataclass
class ScanResult:
    """The recursive contents of a directory, excluding hidden files such as macOS's `._*` metadata files."""

    files: list[Path] = field(default_factory=list)  # images and videos, sorted
    unreadable: list[OSError] = field(default_factory=list)  # one error per unreadable directory
    unsupported_suffixes: Counter[str] = field(default_factory=Counter)
    output_directories: list[Path] = field(default_factory=list)

    def format_notes(self) -> list[str]:
        """Return one note for each category of skipped entries."""
        notes = []
        if self.unreadable:
            notes.append(f"Unreadable directories: {len(self.unreadable)}, such as {self.unreadable[0].filename}.")
        if suffix_counts := self.unsupported_suffixes:
            summary = ", ".join(
                f"{count} {suffix or 'without an extension'}" for suffix, count in suffix_counts.most_common(6)
            )
            notes.append(f"Skipped files that are not a supported image or video: {suffix_counts.total()} ({summary}).")
        if directories := self.output_directories:
            notes.append(
                f"Skipped directories of forgery's output images: {len(directories)}, such as {directories[0]}."
            )
        return list(map(to_utf8_text, notes))


def scan_directory(root: Path) -> ScanResult:
    """Scan `root` recursively. A directory symlink is followed once, and never into one of its ancestors."""
    result, suffixes = ScanResult(), IMAGE_SUFFIXES | VIDEO_SUFFIXES
    followed_links: set[tuple[DirectoryId, str]] = set()
    stack: list[tuple[Path, frozenset[DirectoryId]]] = [(root, frozenset())]
    while stack:
        directory, ancestor_ids = stack.pop()
        try:
            stat_result = directory.stat()
            if (directory_id := (stat_result.st_dev, stat_result.st_ino)) in ancestor_ids:
                continue
            entries = {
                entry.name: entry for entry in os.scandir(directory) if not entry.name.startswith((".", "__MACOSX"))
            }
        except OSError as error:
            result.unreadable.append(error)
            continue
        for name, entry in sorted(entries.items(), reverse=True):
            path = directory / name
            if not (path.is_dir() if entry.is_symlink() else entry.is_dir()):
                if path.suffix.lower() in suffixes:
                    result.files.append(path)
                else:
                    result.unsupported_suffixes[path.suffix.lower()] += 1
            elif OUTPUT_DIRECTORY_MARKERS.get(name) in entries:
                result.output_directories.append(path)
            elif not entry.is_symlink():
                stack.append((path, ancestor_ids | {directory_id}))
            elif (directory_id, name) not in followed_links and not directory.resolve().is_relative_to(path.resolve()):
                followed_links.add((directory_id, name))
                stack.append((path, ancestor_ids | {directory_id}))
    result.files.sort(key=str)
    return result


def list_media_files(root: Path) -> list[Path]:
    """List the media files under `root`, which may be absent.

    An unreadable subdirectory raises its OSError, because skipping it would change the dataset.
    """
    result = scan_directory(root)
    for error in result.unreadable:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            raise error
    return result.files
