"""Resolution of the paths in a DeepfakeBench or DF40 list, which were written on another machine."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath


class ListedPathResolver:
    def __init__(self, base_directory: Path, follows_renames: bool) -> None:
        """Create the resolver. With `follows_renames`, accept directories that are renamed as in DF40's download."""
        self.base_directory = base_directory
        self.follows_renames = follows_renames
        self._children_by_directory: dict[Path, dict[str, Path]] = {}

    def resolve_paths(self, listed_paths: list[str], is_fake: bool) -> list[Path]:
        """Return the existing files of one video, by the longest suffix of its directory under `base_directory`."""
        paths = [PureWindowsPath(path) for path in listed_paths]  # accepts both path separators
        names = paths[0].parent.parts[1 if paths[0].anchor else 0 :]
        for start in range(len(names) - 1):
            if directory := self._find_directory(names[start:], is_fake):
                return [file for path in paths if (file := directory / path.name).is_file()]
        return []

    def _find_directory(self, names: Sequence[str], is_fake: bool) -> Path | None:
        directory = self.base_directory
        for name in names:
            if not (child := self._find_child(directory, name, is_fake)):
                return None
            directory = child
        return directory

    def _find_child(self, directory: Path, name: str, is_fake: bool) -> Path | None:
        if (directory / name).is_dir():
            return directory / name
        if not self.follows_renames:
            return None
        if directory not in self._children_by_directory:
            self._children_by_directory[directory] = {path.name.lower(): path for path in directory.glob("*/")}
        children, name = self._children_by_directory[directory], name.lower()
        spellings = [name, "cdf" if name == "cdfv2" else f"fake_from_{name}"] if is_fake else [name]
        if child := next((children[spelling] for spelling in spellings if spelling in children), None):
            return child
        nested = children.get(directory.name.lower())  # some archives nest the method's directory twice
        return self._find_child(nested, name, is_fake) if nested else None
