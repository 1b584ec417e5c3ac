"""Reader for DeepfakeBench's preprocessed crops of FaceForensics++ or Celeb-DF v2."""

from collections.abc import Sequence
from typing import Literal

from forgery.data.listing import Listing, ReaderError, SplitMode, build_layout_error, require_directory
from forgery.data.readers import celebdf, ffpp
from forgery.data.readers.frame_directories import keep_first_frames

EXPECTED_LAYOUT = "FaceForensics++/original_sequences/youtube/c23/frames or Celeb-DF-v2/Celeb-real/frames"
Subset = Literal["FaceForensics++", "Celeb-DF-v2"]
SUBSETS: tuple[Subset, Subset] = ("FaceForensics++", "Celeb-DF-v2")


def read(
    root: str,
    subset: Subset | None = None,
    compression: Literal["raw", "c23", "c40"] | None = None,
    methods: Sequence[str] | None = None,
    splits: SplitMode = "official",
    first_frames: int | None = None,
) -> Listing:
    """Read one subset. `root` is its directory, or the parent directory."""
    directory = require_directory(root, EXPECTED_LAYOUT)
    available = [name for name in SUBSETS if (directory / name).is_dir()]
    if len(available) > 1 and not subset:
        raise ReaderError(
            lambda key: (
                f"{key}.root={root} contains {' and '.join(available)}. Select one with {key}.subset, and "
                "add the other under `more`."
            )
        )
    if available:
        directory = require_directory(directory / (subset or available[0]), EXPECTED_LAYOUT)
    if any(directory.glob("*_sequences/**/frames/")):
        items, notes = ffpp.find_items(directory, compression, methods, None, cropped=True)
        scope, listing = "ffpp", ffpp.apply_official_splits("deepfakebench-ffpp", directory, items, notes, splits)
    elif any(directory.glob("*/frames/")):
        scope, listing = "celebdf", celebdf.build_listing("deepfakebench-celebdf", directory, splits, cropped=True)
    else:
        raise build_layout_error(directory, EXPECTED_LAYOUT)
    listing.share_identities(scope, listing.items.person)
    return keep_first_frames(listing, first_frames)
