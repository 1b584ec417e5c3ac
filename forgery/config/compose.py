"""Conversion of a composed Hydra config, or a run's stored config, to validated `Settings`."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import GrammarParseError, OmegaConfBaseException

from forgery import HOME
from forgery.components import validate_trust
from forgery.config.paths import quote_override_value, quote_path_override, resolve_config_paths
from forgery.config.settings import Settings, parse_settings
from forgery.config.template import suggest_equivalents
from forgery.errors import UserError

CHANGEABLE_ON_RESUME = ("strategy", "logger", "train.workers", "trust")


def compose_config(overrides: Sequence[str], config_dir: Path | None = None, name: str = "config") -> DictConfig:
    """Compose the config `name` with `overrides`. This also works inside another Hydra application."""
    search_path = (
        [f"hydra.searchpath=[{quote_override_value(f'file://{config_dir.absolute()}')}]"] if config_dir else []
    )
    outer_hydra = copy.copy(GlobalHydra.instance())  # Hydra refuses to initialise while an instance is active
    GlobalHydra.instance().clear()
    try:
        with suggest_equivalents(overrides), translate_hydra_errors(), hydra.initialize_config_dir(str(HOME / "conf")):
            return hydra.compose(name, [*map(quote_path_override, overrides), *search_path])
    finally:
        GlobalHydra.set_instance(outer_hydra)


@contextmanager
def translate_hydra_errors() -> Iterator[None]:
    """Convert a `HydraException` to a `UserError` that lists the valid choices."""
    try:
        yield
    except (HydraException, GrammarParseError) as error:
        cause = error.__cause__ if isinstance(error, HydraException) else error
        if isinstance(cause, GrammarParseError) and str(cause.full_key).startswith("hydra.runtime."):
            raise UserError(
                f"Hydra cannot store the path {cause.value}, whose `${{` is not a valid interpolation. "
                "Rename that directory, or use another one."
            ) from error
        section = getattr(error.__cause__, "parent_node", None)
        if isinstance(section, DictConfig):
            keys = ", ".join(str(key) for key in section if key != "hydra" and not str(key).startswith("_"))
            raise UserError(str(error).partition("\n")[0] + (f" Choices there: {keys}" if keys else "")) from error
        raise UserError(str(error).partition("Config search path")[0].strip()) from error


def load_builtin_config(group: str, name: str) -> Any:
    """Load conf/`group`/`name`.yaml."""
    choices = sorted(path.stem for path in (HOME / "conf" / group).glob("*.yaml"))
    if name not in choices:
        raise UserError(f"{group}={name} does not exist. Choices: {', '.join(choices)}")
    return OmegaConf.load(HOME / "conf" / group / f"{name}.yaml")


def to_settings(config: DictConfig) -> Settings:
    try:
        container: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key}: {str(error).splitlines()[0]}") from error
    settings = parse_settings(resolve_config_paths(container))
    if settings.train.epochs and "${train.steps}" in OmegaConf.to_yaml(config):
        raise UserError(
            f"train.epochs={settings.train.epochs} sets train.steps only after the data is prepared, so the config "
            "cannot interpolate ${train.steps}. Set train.steps instead, or let the scheduler take `total_steps`."
        )
    return settings


def build_resumed_settings(
    stored_config: dict[str, Any], run: Path, config: DictConfig, overrides: Sequence[str]
) -> Settings:
    """Return the settings in `stored_config`, with `overrides` applied. Only `CHANGEABLE_ON_RESUME` keys may change."""
    # The other sections bypass OmegaConf, which would parse a `${` in a path as an interpolation.
    resumed = OmegaConf.create({key: stored_config.get(key) for key in ("strategy", "logger", "train")})
    for key in (override.partition("=")[0].lstrip("+") for override in overrides):
        if key.startswith(CHANGEABLE_ON_RESUME):
            OmegaConf.update(resumed, key, OmegaConf.select(config, key), merge=False)
        elif key != "resume":
            raise UserError(f"{key} cannot change in a resumed run. Changeable keys: {', '.join(CHANGEABLE_ON_RESUME)}")
    resumed.trust = config.trust  # the stored value of `trust` is itself untrusted
    changed_sections: Any = OmegaConf.to_container(resumed)
    settings = parse_settings(stored_config | changed_sections)
    overridden_groups = {override.partition("=")[0].lstrip("+") for override in overrides} & {"logger"}
    validate_trust(settings.model_dump(exclude=overridden_groups), settings.trust, run)
    return settings
