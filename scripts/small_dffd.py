"""Build a small substitute for DFFD: real faces and its four fake families, in approximately its proportions.

python scripts/small_dffd.py EXCERPTS PHOTOS FORGED OUT [--exact-masks]

FORGED is `forgery forge` of the London set. Train on the result with data=csv data.root=OUT/list.csv.
Every image is cropped and encoded identically. A fake that has a source gets its mask by the paper's rule, which
marks only the pixels with a large difference. With --exact-masks, our generators' fakes keep their own masks.
"""

import random
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from forgery.data.cache.prepare import prepare_crops
from forgery.data.listing import Item, Listing
from forgery.data.readers import ffpp, folder
from forgery.environment import CPU_COUNT
from forgery.faces.crop import CropConfig
from forgery.media.images import write_image

CROP_CONFIG, FRAMES = CropConfig(160, margin=1.45), 4
EXACT_MASKS = "--exact-masks" in sys.argv
FAMILIES = {"swap": "identity_swap", "reenactment": "expression_swap", "expression": "expression_swap"}
# The paper's training split has 24% reals, 23% swapped identities, 8% expressions, 13% attributes and 32% whole faces.
# These (source, fake type) pairs are capped to approximate that; all others are used in full.
MAX_ITEM_COUNTS = {("london", "identity_swap"): 1200, ("photos", "real"): 1100}


def iter_items(listing: Listing) -> Iterator[Item]:
    for row in listing.items.itertuples():
        source, mask = (Path(file) if file else None for file in (row.source, row.mask if EXACT_MASKS else ""))
        yield Item(Path(row.path), row.label, row.person, row.kind, row.split, row.donor, source=source, mask=mask)


def pair_items_by_name(root: Path) -> Iterator[Item]:
    for item in iter_items(folder.read(str(root))):
        source = root / "real" / item.path.name
        yield item._replace(kind="identity_swap", source=source if item.label and source.is_file() else None)


def collect_sources(excerpts: Path, photos: Path, forged: Path) -> dict[str, list[Item]]:
    london = [item for item in iter_items(folder.read(str(forged))) if item.kind != "pose_edit"]
    photo_fake_types = {"ciplab": "attribute_edit", "stylegan2": "entire_synthesis"}
    return {
        "london": [item._replace(kind=FAMILIES.get(item.kind.split("_")[0], "")) for item in london],
        "uadfv": list(pair_items_by_name(excerpts / "uadfv")),
        "inswapper": list(pair_items_by_name(excerpts / "inswapper")),
        "ffpp": [item._replace(kind="expression_swap") for item in iter_items(ffpp.read(str(excerpts / "ffpp")))],
        "photos": [
            item._replace(kind=photo_fake_types.get(item.kind, "")) for item in iter_items(folder.read(str(photos)))
        ],
        "generated": [
            item._replace(kind="entire_synthesis") for item in iter_items(folder.read(str(excerpts / "generated")))
        ],
    }


def sample_items(name: str, items: list[Item]) -> Iterator[Item]:
    pools = defaultdict(list)
    for item in random.Random(0).sample(items, len(items)):
        pools[item.kind if item.label else "real"].append(
            item._replace(mask_rule="file" if item.mask else "difference")
        )
    return (item for kind, pool in pools.items() for item in pool[: MAX_ITEM_COUNTS.get((name, kind))])


def iter_rows(name: str, items: list[Item], output_directory: Path) -> Iterator[dict[str, object]]:
    data = prepare_crops(
        [Listing(name, output_directory, list(sample_items(name, items)))], CROP_CONFIG, FRAMES, CPU_COUNT
    )
    crops = data.open_crops()
    for row, face in enumerate(data.manifest.itertuples()):
        file, crop = f"{face.kind}/{name}_{row:04}.png", crops[row]
        write_image(output_directory / "faces" / file, crop.image, synthetic=bool(face.label))
        if crop.mask is not None:
            write_image(output_directory / "masks" / file, crop.mask)
        yield {
            "path": f"faces/{file}",
            "label": "fake" if face.label else "real",
            "kind": face.kind,
            "split": face.split,
            "person": f"{name}/{face.person}",
            "donor": f"{name}/{face.donor}" if face.donor else "",
            "mask": "" if crop.mask is None else f"masks/{file}",
            "whole": int(face.kind == "entire_synthesis"),
        }


if __name__ == "__main__":
    excerpts, photos, forged, output_directory = map(Path, sys.argv[1:5])
    table = pd.DataFrame(
        row
        for name, items in collect_sources(excerpts, photos, forged).items()
        for row in iter_rows(name, items, output_directory)
    )
    table.to_csv(output_directory / "list.csv", index=False)
    print(table.assign(masked=table["mask"] != "").groupby("kind").masked.agg(["size", "sum"]))
