"""Listing of pre-cropped datasets that have one frame directory for each video."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from forgery.data.listing import Listing
from forgery.media.files import is_video, list_media_files
from forgery.media.video import sample_evenly


def iter_frame_directories(root: Path, frame_count: int | None) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each image directory under `root`, with `frame_count` evenly spaced images of it."""
    paths_by_directory = defaultdict(list)
    for path in list_media_files(root):
        if not is_video(path):
            paths_by_directory[path.parent].append(path)
    return ((directory, sample_frame_paths(paths, frame_count)) for directory, paths in paths_by_directory.items())


def sample_frame_paths(paths: list[Path], frame_count: int | None) -> list[Path]:
    sorted_paths = sorted(paths, key=lambda path: (len(path.name), path.name))  # 9.png comes before 10.png
    return [sorted_paths[index] for index in sample_evenly(len(paths), frame_count or len(paths))]


def keep_first_frames(listing: Listing, frame_count: int | None) -> Listing:
    """Keep the first `frame_count` frames of each video, as DeepfakeBench's loader does, or all if it is None."""
    if frame_count:
        items = listing.items
        ranks = items.assign(length=items.path.str.len()).sort_values(["length", "path"]).groupby("video").cumcount()
        listing.items = items[ranks.sort_index() < frame_count]
    return listing


def parse_donor(video_name: str) -> str:
    """Return the second id of a fake named as in FaceForensics++ (000_003) or Celeb-DF (id0_id1_0000), or ""."""
    match = re.match(r"\d{2,3}_(\d{2,3})(?:_|$)|id\d+_(id\d+)_", video_name)
    return (match[1] or match[2]) if match else ""
