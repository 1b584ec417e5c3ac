"""Instantiation of the dataset readers in a config."""

import inspect
from collections import Counter
from functools import cached_property
from typing import Any

import pandas as pd
from pydantic import ConfigDict, TypeAdapter, ValidationError

from forgery.components import ComponentConfig, bind_component
from forgery.config.settings import Settings, format_validation_error
from forgery.data.listing import Listing, ReaderError
from forgery.data.splits.split_file import build_file_table
from forgery.errors import UserError


class Listings:
    """The listings of `data`, `more.*` and `test.*`.

    Datasets with a `root` are read eagerly, so that a wrong path fails before any download. The rest, such as the
    rendered sample, may be slow to generate and are read lazily.
    """

    def __init__(self, settings: Settings) -> None:
        self._is_detector = settings.is_detector
        self._first_frames = settings.frames if settings.protocol == "deepfakebench" else None
        self._configs = {"data": settings.data} | {
            f"{group}.{name}": config for group in ("more", "test") for name, config in getattr(settings, group).items()
        }
        self._eager_listings = {
            key: _read_listing(key, config, self._first_frames)
            for key, config in self._configs.items()
            if "root" in config
        }

    @cached_property
    def _listings_by_key(self) -> dict[str, Listing]:
        listings = {
            key: self._eager_listings.get(key) or _read_listing(key, config, self._first_frames)
            for key, config in self._configs.items()
        }
        name, count = Counter(listing.name for listing in listings.values()).most_common(1)[0]
        if count > 1:
            keys = " and ".join(key for key, listing in listings.items() if listing.name == name)
            raise UserError(
                f"The datasets {keys} have the same name, {name}. Use a unique name after `more.` or `test.`"
            )
        if not self._is_detector:
            for listing in listings.values():
                listing.keep_reals()
        return listings

    @property
    def main(self) -> list[Listing]:
        """Return the listings of `data` and `more.*`."""
        return [listing for key, listing in self._listings_by_key.items() if not key.startswith("test.")]

    @property
    def test_only(self) -> list[Listing]:
        return [listing for key, listing in self._listings_by_key.items() if key.startswith("test.")]

    @property
    def all(self) -> list[Listing]:
        return list(self._listings_by_key.values())

    def list_files(self) -> pd.DataFrame:
        """Return the rows of split.csv for all listings, without their splits."""
        return pd.concat(
            build_file_table(key, listing, _get_other_roots(self._configs[key]))
            for key, listing in self._listings_by_key.items()
        )


def _get_other_roots(config: ComponentConfig) -> dict[str, str]:
    """Return the further directories of a dataset, such as DFFD's `ffpp_root`."""
    return {name: root for name, root in config.items() if name.endswith("_root") and isinstance(root, str)}


def _read_listing(key: str, config: ComponentConfig, first_frames: int | None) -> Listing:
    """Call the reader in `config`. It receives `first_frames` only if it declares that parameter."""
    if not config.get("_target_"):
        raise UserError(f"{key}._target_ is not set. Expected a reader, such as forgery.data.readers.folder.read")
    defaults = {"first_frames": first_frames} | ({"name": config["name"]} if "name" in config else {})
    reader = bind_component(config, key, **defaults)
    signature = inspect.signature(reader.func, eval_str=True)
    if signature.return_annotation is not Listing:
        raise UserError(
            f"{key}._target_={config['_target_']} is not a reader. Expected a function annotated `-> Listing`."
        )
    kwargs = {
        name: _validate_argument(value, signature.parameters.get(name), f"{key}.{name}")
        for name, value in reader.keywords.items()
    }
    try:
        listing = reader.func(**kwargs)
    except ReaderError as error:
        raise UserError(error.format_message(key)) from error
    listing.name = key.partition(".")[2] or listing.name
    if listing.missing_split and "splits" in signature.parameters:
        listing.missing_split += f", or use a seeded split: {key}.splits=seeded"
    return listing


def _validate_argument(value: Any, parameter: inspect.Parameter | None, key: str) -> Any:
    if parameter is None or parameter.annotation is parameter.empty:
        return value
    adapter_config = ConfigDict(coerce_numbers_to_str=True, arbitrary_types_allowed=True)
    try:
        return TypeAdapter(parameter.annotation, config=adapter_config).validate_python(value)
    except ValidationError as error:
        raise UserError(format_validation_error(error, (key,))) from error
