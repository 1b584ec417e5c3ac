"""Reader for the sample dataset: rendered identities, with the four fake types of the detection paper."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from filelock import FileLock

from forgery.console import track_progress
from forgery.data.listing import Item, Listing
from forgery.data.sample.fakes import render_pairs
from forgery.faces.morphable import FaceModel
from forgery.formats import DATA_FORMAT_VERSION
from forgery.result_warnings import ResultWarning
from forgery.storage.files import get_cache_directory

FAKE_TYPES = ("identity_swap", "expression_swap", "attribute_edit", "entire_synthesis")
WARNING_TEXT = "This is a rendered sample of synthetic identities. Its metrics are no evidence about real forgeries."


def read(people: int = 120, frames: int = 4, seed: int = 0) -> Listing:
    """List `frames` real images for each of `people` identities, rendering them once. Each real has one fake."""
    root = get_cache_directory() / f"sample-v{DATA_FORMAT_VERSION}" / f"{people}x{frames}-seed{seed}"
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / ".lock"):
        if not (root / ".complete").exists():
            model = FaceModel.load()
            for identity in track_progress(range(people), "Rendering the sample"):
                render_pairs(model, list(_iter_pairs(root, identity, frames)), np.random.default_rng([seed, identity]))
            (root / ".complete").touch()
    items = (item for identity in range(people) for pair in _iter_pairs(root, identity, frames) for item in pair)
    scope = f"sample-seed{seed}" if seed else "sample"  # another seed renders other identities under the same names
    return Listing("sample", root, items, scope=scope, caveats=[ResultWarning("not_comparable", WARNING_TEXT)])


def _iter_pairs(root: Path, identity: int, frame_count: int) -> Iterator[tuple[Item, Item]]:
    for frame in range(frame_count):
        name = f"{identity:03}_{frame}"
        fake_type = FAKE_TYPES[(identity + frame) % len(FAKE_TYPES)]
        real = Item(root / f"real/{name}.jpg", 0, f"{identity:03}", landmarks=root / f"truth/{name}.npy")
        fake = real._replace(path=root / f"fake/{fake_type}/{name}.jpg", label=1, kind=fake_type)
        if fake_type == "entire_synthesis":
            yield real, fake._replace(mask_rule="whole", landmarks=root / f"truth/{name}_synthesis.npy")
        else:
            yield real, fake._replace(mask_rule="difference", source=real.path)
