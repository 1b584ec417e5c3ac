"""Reader for the preview of the Deepfake Detection Challenge."""

import json

from forgery.data.listing import SPLIT_NAMES, Item, Listing, build_layout_error, require_directory
from forgery.errors import UserError

EXPECTED_LAYOUT = "dataset.json, original_videos/, method_A/ and method_B/"
LABELS = {"real": 0, "fake": 1}


def read(root: str) -> Listing:
    directory = require_directory(root, EXPECTED_LAYOUT)
    if not (json_path := directory / "dataset.json").is_file():
        raise build_layout_error(directory, EXPECTED_LAYOUT)
    items = []
    try:
        for name, entry in json.loads(json_path.read_bytes()).items():
            method, actor, *_ = name.split("/")
            donor = str(entry.get("swapped_id") or "")
            items.append(
                Item(directory / name, LABELS[entry["label"]], actor, method, SPLIT_NAMES[entry["set"]], donor)
            )
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{json_path} is invalid ({error!r}). Expected `label` and `set` for each video") from error
    return Listing.from_existing_files("dfdcp", directory, items)
