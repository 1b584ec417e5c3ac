"""Reader for DeeperForensics-1.0. Its reals are FaceForensics++'s originals; `source_videos` holds only donors."""

from collections.abc import Sequence
from pathlib import Path

from forgery.data.listing import (
    SEEDED_SPLIT_NOTE,
    SPLITS,
    Item,
    Listing,
    ReaderError,
    SplitMode,
    build_layout_error,
    require_directory,
)
from forgery.data.readers import ffpp
from forgery.media.files import is_video, list_media_files

EXPECTED_LAYOUT = "manipulated_videos/<variant>/000_W101.mp4 and lists/splits/"


def read(
    root: str, ffpp_root: str, variants: Sequence[str] = ("end_to_end",), splits: SplitMode = "official"
) -> Listing:
    directory = require_directory(root, EXPECTED_LAYOUT)
    available = sorted(path.name for path in directory.glob("manipulated_videos/*/"))
    if not available:
        raise build_layout_error(directory, EXPECTED_LAYOUT)
    if missing := set(variants) - set(available):
        raise ReaderError(
            lambda key: (
                f"{key}.variants has {min(missing)}, which is not in {directory}. Choices: {', '.join(available)}"
            )
        )
    reals = _find_real_videos(ffpp_root)
    items = [Item(path, 0, target) for target, path in reals.items()]
    for variant in variants:
        for path in filter(is_video, list_media_files(directory / "manipulated_videos" / variant)):
            target, _, actor = path.stem.partition("_")
            items.append(Item(path, 1, target, variant, donor=actor, source=reals.get(target)))
    notes = []
    if any("level" in variant or "distortions" in variant for variant in variants):
        notes.append("the fakes of these variants are distorted and the reals are not, which may separate the classes.")
    split_files = {split: directory / f"lists/splits/{split}.txt" for split in SPLITS}
    missing_split = ""
    if splits == "seeded":
        notes.append(SEEDED_SPLIT_NOTE)
    elif all(path.is_file() for path in split_files.values()):
        split_by_target = {
            name[:3]: split for split, path in split_files.items() for name in path.read_text("utf-8-sig").split()
        }
        items = [item._replace(split=split_by_target.get(item.person, "")) for item in items]
    else:
        missing_split = f"root={directory} has no lists/splits/, which is part of the download. Add it"
    # With the scope of FaceForensics++, a model trained on that dataset is never tested on its training identities.
    return Listing("deeperforensics", directory, items, notes, missing_split, scope="ffpp")


def _find_real_videos(ffpp_root: str) -> dict[str, Path]:
    items, _ = ffpp.find_items(require_directory(ffpp_root, ffpp.EXPECTED_LAYOUT), "c23", [], None)
    if not (videos := {item.person: item.path for item in items if is_video(item.path)}):
        raise ReaderError(
            lambda key: (
                f"{key}.ffpp_root={ffpp_root} has no real videos. Expected original_sequences/youtube/c23/videos"
            )
        )
    return videos
