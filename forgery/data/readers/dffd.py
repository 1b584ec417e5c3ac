"""Reader for the Diverse Fake Face Dataset. Extra roots supply the subsets of the paper's Table 2 that it omits."""

import re
from collections.abc import Iterator
from pathlib import Path

from forgery.data.listing import SPLIT_NAMES, Item, Listing, build_layout_error, require_directory
from forgery.data.readers import celeba, ffpp
from forgery.media.files import is_video, list_media_files

EXPECTED_LAYOUT = (
    "ffhq/train, faceapp/train, faceapp/train_mask, stargan/, pggan_v1/ and so on, or train/Real, train/Fake"
)
FULLY_SYNTHETIC_SUBSETS = ("pggan_v1", "pggan_v2", "stylegan_celeba", "stylegan_ffhq")
SUBSETS = ("ffhq", "faceapp", "stargan", *FULLY_SYNTHETIC_SUBSETS)
SOURCE_DATASETS = {"ffhq": "ffhq", "faceapp": "ffhq", "stargan": "celeba"}
PAPER_METHODS = ("Deepfakes", "FaceSwap", "Face2Face")


def read(
    root: str, ffpp_root: str | None = None, celeba_root: str | None = None, dfl_root: str | None = None
) -> Listing:
    """Read `root` with its split directories. The extra roots get a seeded split, each fake with its source."""
    directory = require_directory(root, EXPECTED_LAYOUT)
    items = list(_iter_download_items(directory))
    notes = [f"{subset} is missing." for subset in SUBSETS if items and not (directory / subset).is_dir()]
    if not (items := items or list(_iter_reference_layout_items(directory))):
        raise build_layout_error(directory, EXPECTED_LAYOUT)
    ffpp_items: list[Item] = []
    if ffpp_root:
        ffpp_directory = require_directory(ffpp_root, ffpp.EXPECTED_LAYOUT)
        ffpp_items, ffpp_notes = ffpp.find_items(ffpp_directory, None, PAPER_METHODS, 32, report_missing_masks=False)
        # The paper computes these masks from the difference to the source.
        items += [item._replace(mask=None, mask_rule="difference") for item in ffpp_items]
        notes += [f"FaceForensics++: {note}" for note in ffpp_notes]
    if celeba_root:
        celeba_items = celeba.read(celeba_root, "seeded").items
        for path, identity in zip(map(Path, celeba_items.path), celeba_items.person, strict=True):
            items.append(Item(path, 0, _parse_source_id("celeba", path), donor=f"celebrity/{identity}"))
    if dfl_root:
        for path in list_media_files(require_directory(dfl_root, "DeepFaceLab videos")):
            items.append(Item(path, 1, f"dfl/{path.stem if is_video(path) else path.parent.name}", "DeepFaceLab"))
    extra_roots = {"ffpp_root": ffpp_root, "celeba_root": celeba_root, "dfl_root": dfl_root}
    if unset_keys := [name for name, value in extra_roots.items() if not value]:
        notes.append(f"without {', '.join(unset_keys)}, this covers only part of the paper's Table 2.")
    listing = Listing("dffd", directory, items, notes)
    listing.share_identities("ffpp", (item.person for item in ffpp_items))
    return listing


def _parse_source_id(source_dataset: str, path: Path) -> str:
    """Return the id of the real image that `path` derives from: 1256 in F_FAP0_01256-3."""
    match = re.search(r"(\d+)(-\d+)?$", path.stem)
    return f"{source_dataset}/{int(match[1]) if match else path.stem}"


def _iter_download_items(root: Path) -> Iterator[Item]:
    for subset in SUBSETS:
        for name in ("train", "validation", "test"):  # explicit names, because train_mask is a sibling directory
            masks = {path.stem: path for path in list_media_files(root / subset / f"{name}_mask")}
            for path in list_media_files(root / subset / name):
                source_dataset = SOURCE_DATASETS.get(subset)
                source_id = _parse_source_id(source_dataset, path) if source_dataset else f"{subset}/{path.stem}"
                item = Item(
                    path, int(subset != "ffhq"), source_id, subset, SPLIT_NAMES[name], mask=masks.get(path.stem)
                )
                yield item._replace(mask_rule="whole") if subset in FULLY_SYNTHETIC_SUBSETS else item


def _iter_reference_layout_items(root: Path) -> Iterator[Item]:
    """Yield the items under `root` in the layout of the authors' code, where eval is the validation split."""
    for name, split in [("train", "train"), ("eval", "val"), ("test", "test")]:
        masks = {path.stem: path for path in list_media_files(root / name / "Mask")}
        for label, class_name in enumerate(["Real", "Fake"]):
            for path in list_media_files(root / name / class_name):
                mask = masks.get(path.stem) if label else None
                yield Item(path, label, f"{name}/{path.stem}", split=split, mask=mask)
