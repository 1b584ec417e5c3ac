"""Reader for FakeAVCeleb. A video with only fake audio is labelled real, as the detector classifies faces."""

import re

from forgery.data.listing import Item, Listing, build_layout_error, require_directory
from forgery.data.readers.tables import read_rows
from forgery.errors import UserError

EXPECTED_LAYOUT = "meta_data.csv, and RealVideo-RealAudio/<race>/<gender>/<identity>/ with its three siblings"
LABELS = {"RealVideo": 0, "FakeVideo": 1}


def read(root: str) -> Listing:
    directory = require_directory(root, EXPECTED_LAYOUT)
    if not (csv_path := directory / "meta_data.csv").is_file():
        raise build_layout_error(directory, EXPECTED_LAYOUT)
    items = {}
    for line, row in read_rows(csv_path, ["source", "method", "path"]):
        video_directory = list(row.values())[-1]  # this column has no name
        directory_parts = video_directory.split("/")[-4:]
        if (label := LABELS.get(directory_parts[0].partition("-")[0])) is None:
            raise UserError(
                f"{csv_path}, line {line}: the last column is {video_directory!r}. Expected a path that ends like "
                "RealVideo-RealAudio/African/men/id00076"
            )
        path = directory.joinpath(*directory_parts, row["path"])
        method = row["method"]
        family = "lip-sync" if method == "wav2lip" else "swap and lip-sync" if "wav2lip" in method else "swap"
        item = Item(path, label, row["source"], method)
        items[path] = item._replace(family=family, donor=_find_donor(row)) if label else item
    listing = Listing.from_existing_files("fakeavceleb", directory, list(items.values()))
    listing.share_identities("voxceleb", listing.items.person)
    return listing


def _find_donor(row: dict[str, str]) -> str:
    """Return the first other identity in the columns target1 and target2, which may also hold "-" or a number."""
    targets = (row.get(column, "") for column in ("target1", "target2"))
    return next((target for target in targets if re.fullmatch(r"id\d+", target) and target != row["source"]), "")
