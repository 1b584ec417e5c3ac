"""Reader for Celeb-DF v2. It has a test list, but no training list and no masks."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from forgery.data.listing import (
    SEEDED_SPLIT_NOTE,
    Item,
    Listing,
    SplitMode,
    build_layout_error,
    format_missing_notes,
    require_directory,
)
from forgery.errors import UserError
from forgery.media.files import is_video, list_media_files

EXPECTED_LAYOUT = "Celeb-real/, YouTube-real/, Celeb-synthesis/ and List_of_testing_videos.txt"
DIRECTORIES = ("Celeb-real", "YouTube-real", "Celeb-synthesis")
TEST_LIST = "List_of_testing_videos.txt"


def read(root: str, splits: SplitMode = "official") -> Listing:
    directory = require_directory(root, EXPECTED_LAYOUT)
    if any(directory.glob("Celeb-synthesis/*/*/*.mp4")):
        raise UserError(f"root={directory} has a directory for each method, as in Celeb-DF++. Use data=celebdfpp.")
    return build_listing("celebdf", directory, splits)


def build_listing(name: str, root: Path, splits: SplitMode, cropped: bool = False) -> Listing:
    """List the videos under `root`. If `cropped`, read DeepfakeBench's copy, with a frame directory for each video."""
    children = {path.name.lower(): path for path in root.iterdir()}
    videos = {directory: _find_videos(children.get(directory.lower()), cropped) for directory in DIRECTORIES}
    if not any(videos.values()):
        raise build_layout_error(root, EXPECTED_LAYOUT)
    notes = [f"{directory} is missing." for directory in DIRECTORIES if not videos[directory]]
    items = list(_iter_items(videos, cropped))
    return apply_test_list(Listing(name, root, items, notes), [item.video for item in items], splits)


def apply_test_list(listing: Listing, video_names: list[str], splits: SplitMode) -> Listing:
    """Set the splits of `listing`. `video_names` has each item's video as a relative path without an extension."""
    test_list = listing.root / TEST_LIST
    if splits == "seeded":
        listing.notes.append(SEEDED_SPLIT_NOTE)
    elif test_list.is_file():
        test_names = {str(PurePosixPath(path.lower()).with_suffix("")) for path in _read_test_list(test_list)}
        listing.items["split"] = ["test" if name.lower() in test_names else "train" for name in video_names]
        listing.notes.append("the official test list shares identities and scenes with the other videos.")
        missing_names = test_names - {name.lower() for name in video_names}
        listing.notes += format_missing_notes(len(missing_names), len(test_names), "listed test video")
    else:
        listing.missing_split = f"root={listing.root} has no {TEST_LIST}, which is part of the download. Add it"
    return listing


def _find_videos(directory: Path | None, cropped: bool) -> dict[str, list[Path]]:
    """Map each video's name to its file, or to its frames if `cropped`."""
    if directory is None:
        return {}
    videos: dict[str, list[Path]] = {}
    for path in list_media_files(directory / "frames" if cropped else directory):
        if is_video(path) != cropped:
            videos.setdefault(path.parent.name if cropped else path.stem, []).append(path)
    return videos


def _read_test_list(path: Path) -> list[str]:
    """Return the listed video paths. The list's labels, where 1 is real, are ignored: the directory gives the label."""
    lines = path.read_text("utf-8-sig", "replace").splitlines()
    entries = [line.split()[-1].replace("\\", "/") for line in lines if line.strip()]
    if not entries or any("/" not in entry for entry in entries):
        raise UserError(f"{path} is not a test list. Expected lines such as: 1 YouTube-real/00170.mp4")
    return entries


def _iter_items(videos: dict[str, dict[str, list[Path]]], cropped: bool) -> Iterator[Item]:
    for directory, paths_by_video in videos.items():
        for video, paths in paths_by_video.items():
            identity, *suffixes = video.split("_")
            item = Item(paths[0], 0, identity, video=f"{directory}/{video}", cropped=cropped)
            if directory == "Celeb-synthesis":
                item = item._replace(label=1, kind=directory, donor=suffixes[0] if suffixes else "")
                if suffixes and not cropped:  # the source video of idA_idB_N is idA_N
                    item = item._replace(source=videos["Celeb-real"].get(f"{identity}_{suffixes[-1]}", [None])[0])
            yield from (item._replace(path=path) for path in paths)
