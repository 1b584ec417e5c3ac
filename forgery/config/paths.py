"""Config keys that hold paths. Their values are quoted automatically on the command line, and stored as absolute."""

import os
import re
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from forgery.components import find_external_modules
from forgery.hub.repositories import is_hub_uri

NON_PATH_VALUES = {"pretrained", "random", "embedded", "inception", "mobilefacenet", "sface", "none"}
FILE_KEY = re.compile(
    r"checkpoint|init_from|(model\.)?backbone\.weights|generator\.(perceptual_weights|face_model)"
    r"|task\.generators|trials\.csim|split\.file"
)
ROOT_KEY = re.compile(r"(data|more\.[^.]+|test\.[^.]+)\.(\w+_)?root")
DIRECTORY_KEY = re.compile(r"hydra\.(run|sweep)\.dir|resume")


def quote_override_value(text: str) -> str:
    escaped_text = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)  # OmegaConf unescapes the backslashes before `${`
    return QuotedString(escaped_text, Quote.single).with_quotes()


def quote_path_override(argument: str) -> str:
    """Quote a path value in `argument`: Hydra's grammar rejects accents, brackets and `=`, and splits at `,`."""
    key, _, value = argument.partition("=")
    if not any(pattern.fullmatch(key.lstrip("+")) for pattern in (FILE_KEY, ROOT_KEY, DIRECTORY_KEY)):
        return argument
    if value in ("", "null") or value.startswith(("'", '"')) or _has_interpolation(value):
        return argument
    is_list = ("," in value or value.startswith("[")) and not Path(value).expanduser().exists()
    return argument if is_list and not key.endswith(".dir") else f"{key}={quote_override_value(value)}"


def _has_interpolation(value: str) -> bool:
    """Return whether the path `value` has a `${` outside the names of existing files and directories."""
    path = Path(os.path.expanduser(value))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    return any("${" in prefix.name and not prefix.exists() for prefix in (path, *path.parents))


def resolve_config_paths(section: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Make the paths in `section` absolute, so that a run resumes from any working directory.

    The `root` of an external reader need not be a path, and is left unchanged unless it exists.
    """
    resolved = dict(section)
    for name, value in section.items():
        key = f"{prefix}{name}"
        if isinstance(value, dict):
            resolved[name] = resolve_config_paths(value, f"{key}.")
        elif isinstance(value, str | int) and str(value) not in NON_PATH_VALUES and not is_hub_uri(str(value)):
            is_root = ROOT_KEY.fullmatch(key) and (not find_external_modules(section) or Path(str(value)).exists())
            is_model_file = key.startswith("model.") and name != "name" and os.path.isfile(str(value))  # noqa: PTH113
            if is_root or is_model_file or FILE_KEY.fullmatch(key):
                resolved[name] = str(Path(str(value)).expanduser().absolute())
    return resolved
