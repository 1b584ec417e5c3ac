"""Labels for a command's input files: a file is real unless a directory's name marks it as fake."""

import os
from pathlib import Path

from forgery.data.readers.folder import MASK_SUFFIX
from forgery.data.readers.names import ROLES, has_class_hint, parse_name, split_words
from forgery.errors import UserError


def partition_by_label(paths: list[Path], inputs: list[Path]) -> tuple[list[Path], list[Path]]:
    """Return the real and the fake `paths`, which were found under the command's `inputs`.

    The innermost directory with a class name gives the label. The search covers an input directory and its
    subdirectories, or the parent in an input file's path, and never a directory above those.
    """
    reals: list[Path] = []
    fakes: list[Path] = []
    input_directories = [path for path in inputs if path.is_dir()]
    input_paths = set(inputs)
    for path in paths:
        if path in input_paths:
            root_name, subdirectories = path.parent.name, list[str]()
        else:
            root = next(filter(path.is_relative_to, input_directories))
            root_name = Path(os.path.abspath(root)).name  # noqa: PTH100 (`resolve` would follow a symlink)
            subdirectories = list(path.relative_to(root).parts[:-1])
        role = next(filter(None, (parse_name(name).role for name in reversed([root_name, *subdirectories]))), "")
        ambiguous_names = [*filter(_has_fake_hint, [root_name]), *filter(has_class_hint, subdirectories)]
        if not role and ambiguous_names:
            raise UserError(
                f"The label of {path} is unknown, as it is in a directory named {ambiguous_names[-1]}. "
                "Name that directory real or fake."
            )
        if role != "mask" and not MASK_SUFFIX.search(path.stem):
            (fakes if role == "fake" else reals).append(path)
    if not reals:
        raise UserError(
            f"A threshold needs real faces, but all files in {', '.join(map(str, inputs[:3]))} are in fake directories."
        )
    return reals, fakes


def _has_fake_hint(name: str) -> bool:
    return has_class_hint(" ".join(word for word in split_words(name) if ROLES.get(word) != "real"))
