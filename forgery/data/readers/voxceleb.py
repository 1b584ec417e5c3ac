"""Reader for VoxCeleb: real clips with identity labels, for the generators and for self-blends."""

import re

from forgery.data.listing import Item, Listing, build_layout_error, require_directory
from forgery.media.files import is_video, list_media_files

EXPECTED_LAYOUT = "dev/mp4/id00012/<youtube id>/00001.mp4, and the same under test/"


def read(root: str) -> Listing:
    directory = require_directory(root, EXPECTED_LAYOUT)
    videos = filter(is_video, list_media_files(directory))
    clips = [path for path in videos if re.fullmatch(r"id\d+", path.parent.parent.name)]
    if not clips:
        raise build_layout_error(directory, EXPECTED_LAYOUT)
    test_clips = {path for path in clips if "test" in path.relative_to(directory).parts[:-3]}
    default_split = "train" if test_clips else ""
    items = (
        Item(path, 0, path.parent.parent.name, split="test" if path in test_clips else default_split) for path in clips
    )
    return Listing("voxceleb", directory, items, [] if test_clips else ["test/ is missing, so the split is seeded."])
