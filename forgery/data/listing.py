"""The return type of every reader: a table with one row for each image or video."""

import os
from collections.abc import Callable, Collection, Iterable
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple, Self

import pandas as pd

from forgery.errors import UserError
from forgery.plurals import format_count
from forgery.result_warnings import ResultWarning

CLASS_NAMES = ("real", "fake")  # indexed by label
SPLITS = ("train", "val", "test")
EXCLUDED_SPLIT = "excluded"  # in a CSV file, the `split` of a file that is not used
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing", "eval"], "test"),
}
SplitMode = Literal["official", "seeded"]
# "file": `mask` above a tenth of white. "shaded": `mask` above 1. "difference": the paper's rule on `source`.
MaskRule = Literal["file", "shaded", "difference", "whole"]
MAX_SUMMARY_ENTRIES = 8
SEEDED_SPLIT_NOTE = "the split is seeded, not the official one."


class ReaderError(UserError):
    """An error whose message depends on the dataset's config key: `data`, `more.NAME` or `test.NAME`."""

    def __init__(self, format_message: Callable[[str], str]) -> None:
        super().__init__(format_message("data"))
        self.format_message = format_message


class Item(NamedTuple):
    path: Path
    label: int  # 0 is real, 1 is fake
    person: str  # the identity, source video or source image; items that share it stay in one split
    kind: str = "fake"  # the fake type; ignored for reals
    split: str = ""  # if empty, the seeded split assigns it
    donor: str = ""  # the second identity in a fake, kept in the same split
    video: str = ""  # shared by the frames of one video that are stored as images
    source: Path | None = None  # the real file that a fake was made from; its face box crops the fake
    mask: Path | None = None
    mask_rule: MaskRule = "file"
    landmarks: Path | None = None  # a .npy file of 68 landmarks, which replaces face detection
    cropped: bool = False  # the image is a face crop, so it is kept even if no face is detected
    family: str = ""  # a group of fake types, such as swaps or talking faces
    is_held_out: bool = False  # a fake that is excluded from the train and val splits


class Listing:
    def __init__(
        self,
        name: str,
        root: Path,
        items: Iterable[Item],
        notes: Iterable[str] = (),
        missing_split: str = "",
        scope: str = "",
        caveats: Iterable[ResultWarning] = (),
    ) -> None:
        """Build the table of `items`. `notes` and `caveats` are shown in the report.

        `missing_split` is the error to raise for training, if the dataset supports only testing. `scope` is the
        namespace of `Item.person`. It defaults to `name`, which suits a benchmark.
        """
        try:
            table = pd.DataFrame(map(_convert_to_row, items), columns=Item._fields)
        except UnicodeEncodeError as error:
            raise UserError(f"The file name {error.object!a} is not UTF-8. Rename the file.") from error
        if table.empty:
            raise UserError(f"root={root} contains no image or video for the dataset {name}")
        table.loc[table.label == 0, "kind"] = "real"
        self.name = name
        self.root = root
        self.items = table
        self.notes = list(notes)
        self.missing_split = missing_split
        self.scope = scope or name
        self.shared_scopes: dict[str, str] = {}  # the scope of each `person` that belongs to another benchmark
        self.caveats = list(caveats)
        self.is_test_only = False
        self.attributes = pd.DataFrame()  # text columns for `detector.breakdown`, indexed by the items' paths as text

    @classmethod
    def from_existing_files(cls, name: str, root: Path, listed_items: list[Item]) -> Self:
        """Keep the `listed_items` whose files exist, as a download may be partial."""
        require_listed_classes(listed_items, root)
        items = [item for item in listed_items if item.path.is_file()]
        notes = format_missing_notes(len(listed_items) - len(items), len(listed_items), "listed video")
        return cls(name, root, items, notes)

    def share_identities(self, scope: str, identities: Iterable[str]) -> None:
        """Declare that `identities`, values of `Item.person`, denote the identities of the same names in `scope`."""
        self.shared_scopes |= dict.fromkeys(identities, scope)

    def filter_items(self, is_kept: pd.Series, description: str) -> None:
        if not is_kept.any():
            raise UserError(f"root={self.root} contains no {description}")
        self.items = self.items[is_kept]

    def keep_reals(self) -> None:
        """Drop the fakes. Generators use only real faces for training, testing and inference."""
        self.filter_items(self.items.label == 0, "real faces")

    def keep_test_files(self) -> None:
        """Keep the test split, or all items if there is none.

        Items without a split are kept too, unless `missing_split` is set: they may then belong to any split.
        """
        self.is_test_only = True
        if (self.items.split == "test").any():
            self.filter_items(self.items.split.isin(["test"] if self.missing_split else ["test", ""]), "test files")

    def format_summary(self) -> list[str]:
        """Return a header line, and a line of split counts for each fake type."""
        file_count = format_count(len(self.items), "file")
        lines = [f"{self.name}: {file_count}; distinct identities, videos or originals: {self.items.person.nunique()}"]
        by_type = self.items.groupby(["label", "kind"])
        unassigned = "to be tested on" if self.is_test_only else "to be split"
        for (label, fake_type), files in islice(by_type, MAX_SUMMARY_ENTRIES):
            counts = ", ".join(f"{count} {split or unassigned}" for split, count in files.split.value_counts().items())
            if mask_count := (files["mask"] != "").sum():
                counts += f"; {mask_count} with a mask file"
            example = files.path.iloc[0].removeprefix(f"{self.root}{os.sep}")
            lines.append(f"  {f'fake, type {fake_type}' if label else 'real'}: {counts}; such as {example}")
        if by_type.ngroups > MAX_SUMMARY_ENTRIES:
            lines.append(f"  and {format_count(by_type.ngroups - MAX_SUMMARY_ENTRIES, 'more fake type')}")
        return lines


def _convert_to_row(item: Item) -> tuple[object, ...]:
    return tuple(str(value or "") if value is None or isinstance(value, Path) else value for value in item)


def require_listed_classes(listed_items: Collection[Item], source: Path) -> None:
    """Raise UserError if no file of a class in `listed_items` exists. `source` is the list or its directory."""
    for label, class_name in enumerate(CLASS_NAMES):
        paths = [item.path for item in listed_items if item.label == label]
        if paths and not any(path.is_file() for path in paths):
            raise UserError(format_missing_class_error(source, f"{class_name} file", paths[0]))


def format_missing_class_error(source: Path, noun: str, example: Path | str) -> str:
    return f"No {noun} that is listed in {source} exists, such as {example}. Add the files, or correct their paths."


def format_missing_notes(missing_count: int, total_count: int, noun: str) -> list[str]:
    """Return a note on the missing files, or no note if `missing_count` is 0."""
    verb = "is" if missing_count == 1 else "are"
    return [f"{missing_count} of the {format_count(total_count, noun)} {verb} missing."] if missing_count else []


def resolve_split_names(spellings: set[str]) -> dict[str, str]:
    """Map each of `spellings` to its split. "eval" means test, or val if another spelling means test."""
    has_test = bool(spellings & {"test", "testing"})
    return {name: "val" if name == "eval" and has_test else SPLIT_NAMES.get(name, "") for name in spellings}


def require_directory(root: str | Path, expected_layout: str) -> Path:
    directory = Path(root).expanduser().absolute()
    if not directory.is_dir():
        raise UserError(f"{directory} is not a directory. Expected a directory with: {expected_layout}")
    return directory


def build_layout_error(root: Path, expected_layout: str) -> UserError:
    names = sorted(path.name for path in root.iterdir() if not path.name.startswith("."))
    contents = ", ".join(names[:MAX_SUMMARY_ENTRIES]) or "nothing"
    return UserError(f"Expected in root={root}: {expected_layout}. Found: {contents}")
