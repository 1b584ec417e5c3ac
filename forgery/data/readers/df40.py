"""Reader for DF40's test sets. They contain only fakes; each domain's reals are a separate download."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from forgery.data.listing import Item, Listing, ReaderError, build_layout_error, require_directory
from forgery.data.readers import deepfakebench, ffpp
from forgery.data.readers.frame_directories import iter_frame_directories, keep_first_frames, parse_donor
from forgery.errors import UserError
from forgery.plurals import format_count

EXPECTED_LAYOUT = "<method>/ff/ or <method>/cdf/, with frame directories"
Domain = Literal["ff", "cdf"]
METHODS_BY_FAMILY = {
    "swap": "fsgan faceswap simswap inswap blendface uniface mobileswap e4s facedancer",
    "reenactment": "fomm facevid2vid wav2lip mraa one_shot_free pirender tpsm lia danet sadtalker mcnet hyperreenact",
    "generated": "vqgan stylegan2 stylegan3 styleganxl sd2.1 ddim rddm pixart dit sit",
    "edit": "e4e",
}
FAMILIES = {method: family for family, methods in METHODS_BY_FAMILY.items() for method in methods.split()}


def read(
    root: str,
    reals_root: str,
    domain: Domain = "ff",
    methods: Sequence[str] | None = None,
    extracted_frames: int | None = 32,
    first_frames: int | None = None,
    before_0_4: bool = False,
) -> Listing:
    """Read `root`. `reals_root` has DeepfakeBench's crops of FaceForensics++ (ff) or Celeb-DF v2 (cdf).

    `before_0_4` occurs only in migrated runs, and keeps the fakes of FaceForensics++'s train and val videos.
    """
    directory = require_directory(root, EXPECTED_LAYOUT)
    # Some archives nest the method's directory twice.
    method_directories = {
        path.parent.name: path for prefix in ("*/*/", "*/") for path in sorted(directory.glob(f"{prefix}{domain}/"))
    }
    if not method_directories:
        raise build_layout_error(directory, EXPECTED_LAYOUT)
    if missing := set(methods or ()) - method_directories.keys():
        raise ReaderError(
            lambda key: (
                f"{directory} has no {min(missing)}/{domain}. "
                f"Choices for {key}.methods: {', '.join(method_directories)}"
            )
        )
    reals_directory, reals = _read_test_reals(reals_root, domain)
    fakes = [
        fake
        for method in methods or method_directories
        for fake in _iter_fakes(method, method_directories[method], None if first_frames else extracted_frames)
    ]
    notes: list[str] = []
    if domain == "ff" and not before_0_4:
        fakes, notes = _select_fakes_of_test_videos(fakes, reals_directory)
    missing_split = "data=df40 reads only the test sets. To train on DF40, read its lists with data=deepfakebench_list"
    scope = "celebdf" if domain == "cdf" else "ffpp"
    listing = Listing(f"df40-{domain}", directory, reals + fakes, notes, missing_split, scope)
    return keep_first_frames(listing, first_frames)


def _select_fakes_of_test_videos(fakes: list[Item], ffpp_directory: Path) -> tuple[list[Item], list[str]]:
    """Return the `fakes` without a FaceForensics++ id outside its test split, and a note on the others."""
    splits = ffpp.read_official_splits(ffpp_directory)
    video_ids = {name for fake in fakes for name in (fake.person, fake.donor) if re.fullmatch(r"\d{3}", name)}
    excluded_ids = {video_id for video_id in video_ids if splits.get(video_id) != "test"}
    test_fakes = [fake for fake in fakes if excluded_ids.isdisjoint((fake.person, fake.donor))]
    if not test_fakes:
        raise UserError(
            f"No DF40 fake is made from a video in the test.json of {ffpp_directory}. "
            f"Expected at least 1 among the {len(fakes)} fake images."
        )
    excluded_count = len({fake.video for fake in fakes}) - len({fake.video for fake in test_fakes})
    note = f"excluded {format_count(excluded_count, 'fake video')} made from outside FaceForensics++'s test split."
    return test_fakes, [note] if excluded_count else []


def _read_test_reals(reals_root: str, domain: Domain) -> tuple[Path, list[Item]]:
    """Return the directory of the dataset of `domain`, and its real test frames."""
    subset: deepfakebench.Subset = "Celeb-DF-v2" if domain == "cdf" else "FaceForensics++"
    listing = deepfakebench.read(reals_root, subset, methods=[])
    if ("celebdf" in listing.name) != (domain == "cdf"):
        raise ReaderError(
            lambda key: (
                f"{key}.domain={domain} needs the reals of {subset}, but {key}.reals_root={reals_root} "
                f"contains another dataset. Got {listing.name}."
            )
        )
    reals = listing.items.query("label == 0 and split == 'test'")
    if reals.empty:
        raise ReaderError(
            lambda key: (
                f"{key}.reals_root={listing.root} has no real test video. Expected test.json or "
                "List_of_testing_videos.txt in that directory."
            )
        )
    rows = zip(reals.path, reals.person, reals.video, strict=True)
    items = [Item(Path(path), 0, identity, split="test", video=video, cropped=True) for path, identity, video in rows]
    return listing.root, items


def _iter_fakes(method: str, directory: Path, frame_count: int | None) -> Iterator[Item]:
    family = FAMILIES.get(method.lower(), "")
    for frame_directory, paths in iter_frame_directories(directory, frame_count):
        relative_path = frame_directory.relative_to(directory)
        if {"masks", "landmarks"} & set(relative_path.parts):
            continue
        video = f"{method}/{relative_path.as_posix()}"
        identity, donor = frame_directory.name.split("_")[0], parse_donor(frame_directory.name)
        item = Item(frame_directory, 1, identity, method, "test", donor, video, cropped=True, family=family)
        yield from (item._replace(path=path, mask_rule="whole" if family == "generated" else "file") for path in paths)
