"""Reader for extracted WildDeepfake archives. An archive is one video, with a crop directory for each face sequence."""

from forgery.data.listing import Item, Listing, build_layout_error, require_directory
from forgery.data.readers.frame_directories import iter_frame_directories
from forgery.errors import UserError

EXPECTED_LAYOUT = "real_train/, real_test/, fake_train/ and fake_test/"
SUBSETS = {
    f"{name}_{split}": (label, split) for label, name in enumerate(["real", "fake"]) for split in ("train", "test")
}


def read(root: str, extracted_frames: int | None = 32) -> Listing:
    directory = require_directory(root, EXPECTED_LAYOUT)
    subset_directories = {
        name: path for path in sorted(directory.iterdir()) if (name := path.name.lower().replace(" ", "_")) in SUBSETS
    }
    if not subset_directories:
        raise build_layout_error(directory, EXPECTED_LAYOUT)
    items = []
    for name, subset_directory in subset_directories.items():
        label, split = SUBSETS[name]
        if not (sequences := list(iter_frame_directories(subset_directory, extracted_frames))):
            raise UserError(f"{subset_directory} contains no image. Extract its archives into that directory.")
        for sequence, paths in sequences:
            # Video and sequence numbers restart in each subset.
            id_parts = (name, *sequence.relative_to(subset_directory).parts)
            identity = "/".join(id_parts[:2])
            items += [
                Item(path, label, identity, split=split, video="/".join(id_parts), cropped=True) for path in paths
            ]
    notes = [f"{name} is missing." for name in SUBSETS if name not in subset_directories]
    return Listing("wilddeepfake", directory, items, notes)
