"""Small dataset directories, and accessors for the listings that readers return."""

import re
import shlex

import numpy as np

from forgery.config.compose import to_settings
from forgery.engine.listings import Listings
from forgery.faces.crop import CropConfig
from tests.helpers import compose_config
from tests.synthetic_media import create_scene, create_texture, save_image, save_video

FACE_CROPS = CropConfig(32, margin=1)
FFPP_ORIGINALS = "FaceForensics++/original_sequences/youtube/c23"


def create_media_tree(root, *names):
    for seed, name in enumerate(names):
        if name.endswith(".mp4"):
            save_video(root / name, [create_scene((40, 20, 48), seed=seed)] * 4)
        else:
            save_image(root / name, create_texture(seed))
    return str(root)


def create_empty_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return str(root)


def create_ffpp_tree(root):
    """Write fakes with fewer frames and a higher frame rate than their source, a moving face, and a dark mask."""
    real_frames = [create_scene((10 + 8 * index, 20, 48)) for index in range(9)]
    masks = np.zeros((5, 96, 160, 3), np.uint8)
    masks[:, :48] = 0, 0, 14
    for name in ("000", "003"):
        save_video(root / f"original_sequences/youtube/c23/videos/{name}.mp4", real_frames)
    for method in ("Deepfakes", "Face2Face"):
        save_video(root / f"manipulated_sequences/{method}/c23/videos/000_003.mp4", real_frames[:5], 25)
    save_video(root / "manipulated_sequences/Face2Face/masks/videos/000_003.mp4", masks)
    return str(root)


def create_identity_images(root, identities, x_offset):
    """Write one image for each of `identities`; odd ones are fake. Another `x_offset` gives another view of each."""
    for identity in identities:
        path = root / ("real", "fake")[identity % 2] / f"{x_offset}_{identity}.png"
        save_image(path, create_scene((x_offset, 10, 72), seed=identity))
    return str(root)


def get_rows(listing, *columns):
    """Map each relative path in `listing` to its values in `columns`. Path values are made relative too."""

    def strip_root(value):
        return value.removeprefix(f"{listing.root}/") if isinstance(value, str) else value

    return {
        strip_root(path): tuple(map(strip_root, values))
        for path, *values in listing.items[["path", *columns]].itertuples(index=False)
    }


def get_column(listing, column):
    return dict(zip(listing.items.path.str.removeprefix(f"{listing.root}/"), listing.items[column], strict=True))


def read_with_suggested_override(error, *overrides):
    """Return the listing for `overrides` plus the first override in the message of `error`, parsed as by a shell."""
    [suggestion] = shlex.split(re.search(r"'\+data\.[^']+'|\+data\.[\w.]+=[\w\[\]]+", str(error.value))[0])
    return Listings(to_settings(compose_config(*overrides, suggestion))).main[0]
