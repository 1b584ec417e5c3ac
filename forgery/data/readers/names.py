"""Parsing of directory names and CSV cells. A name must match in full, so `fake_face_mask` has no role."""

import re
from functools import cache
from typing import NamedTuple

from forgery.data.listing import SPLIT_NAMES

ROLES = {
    **dict.fromkeys(["real", "reals", "original", "originals", "authentic", "genuine", "pristine"], "real"),
    **dict.fromkeys(["fake", "fakes", "deepfake", "deepfakes", "deep fake", "forged", "manipulated"], "fake"),
    **dict.fromkeys(["mask", "masks"], "mask"),
    **dict.fromkeys(["source", "sources"], "source"),
}
IGNORED_WORDS = {"image", "images", "video", "videos", "face", "faces", "frames", "photos", "set", "data"}
HINT_WORDS = {"ai", "gan", "generated", "synthetic", "synthesis", "swap", "swapped", "faceswap", "spoof", "tampered"}


class ParsedName(NamedTuple):
    role: str = ""
    split: str = ""  # a key of SPLIT_NAMES


@cache
def parse_name(name: str) -> ParsedName:
    """Return the role and split in `name`, such as `0_real`, `RealImages`, `test_set` or `training_fake`."""
    words = [word for word in split_words(re.sub(r"^\d+[-_. ]", "", name)) if word not in IGNORED_WORDS]
    splits = [word for word in words if word in SPLIT_NAMES]
    role_name = " ".join(word for word in words if word not in SPLIT_NAMES)
    if len(splits) > 1 or (role_name and role_name not in ROLES):
        return ParsedName()
    return ParsedName(ROLES.get(role_name, ""), "".join(splits))


def split_words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", re.sub("([a-z])([A-Z])", r"\1 \2", name).lower())


def has_class_hint(name: str) -> bool:
    """Return whether `name` suggests a class. That justifies an error for an unknown label, but never a label."""
    return "fake" in name.lower() or any(
        ROLES.get(word) in ("real", "fake") or word in HINT_WORDS for word in split_words(name)
    )
