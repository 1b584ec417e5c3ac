"""Reader for Celeb-DF++: the reals of Celeb-DF v2, and fakes by 22 methods in three families."""

from collections.abc import Iterator
from pathlib import Path

from forgery.data.listing import Item, Listing, SplitMode, build_layout_error, require_directory
from forgery.data.readers.celebdf import TEST_LIST, apply_test_list
from forgery.media.files import is_video, list_media_files

EXPECTED_LAYOUT = f"Celeb-real/, YouTube-real/, Celeb-synthesis/<family>/<method>/ and {TEST_LIST}"


def read(root: str, splits: SplitMode = "official") -> Listing:
    directory = require_directory(root, EXPECTED_LAYOUT)
    items = list(_iter_items(directory))
    if not any(item.label for item in items):
        raise build_layout_error(directory, EXPECTED_LAYOUT)
    # Videos are identified by their relative paths, as every method uses the same file names.
    video_names = [item.path.relative_to(directory).with_suffix("").as_posix() for item in items]
    return apply_test_list(Listing("celebdfpp", directory, items, scope="celebdf"), video_names, splits)


def _iter_items(root: Path) -> Iterator[Item]:
    for path in filter(is_video, list_media_files(root)):
        class_directory, *path_parts = path.relative_to(root).parts
        identity, *suffixes = path.stem.split("_")
        if class_directory.lower() in ("celeb-real", "youtube-real"):
            yield Item(path, 0, identity)
        elif class_directory.lower() == "celeb-synthesis" and len(path_parts) == 3:
            family, method, _ = path_parts
            donor = suffixes[0] if suffixes and suffixes[0].startswith("id") else ""  # talking faces have no face donor
            yield Item(path, 1, identity, method, donor=donor, family=family)
