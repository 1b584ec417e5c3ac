"""Reader for the Face Research Lab London Set (DeBruine and Jones 2017, CC BY 4.0). It has only real faces."""

import re

from forgery.data.listing import Item, Listing, build_layout_error, require_directory
from forgery.media.files import list_media_files

EXPECTED_LAYOUT = "<view>/<identity>_<nn>.jpg, such as neutral_front/001_03.jpg"


def read(root: str) -> Listing:
    directory = require_directory(root, EXPECTED_LAYOUT)
    images = [path for path in list_media_files(directory) if re.fullmatch(r"\d{3}_\d\d", path.stem)]
    if not images:
        raise build_layout_error(directory, EXPECTED_LAYOUT)
    return Listing("london", directory, (Item(path, 0, path.stem[:3]) for path in images))
