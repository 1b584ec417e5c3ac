"""Components: config sections whose `_target_` names a class or function, and whose other keys are its arguments.

A config that the user composes may name any code. A stored config is untrusted, and must pass `validate_trust` first.
"""

import importlib
import inspect
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from forgery.environment import set_library_environment
from forgery.errors import EXTERNAL_PACKAGES, UserError

ComponentConfig = dict[str, Any]
RESERVED_KEYS = ("name", "_target_", "_partial_")
BUILTIN_MODULES = (
    "forgery.data.augment",
    "forgery.data.pseudo_fakes",
    "forgery.data.readers",
    "forgery.detection.heads",
    "forgery.detection.losses",
    "forgery.detection.methods",
    "forgery.detection.network",
    "forgery.training.optimizers",
    "forgery.training.schedulers",
)
LIBRARY_MODULES = (
    "albumentations",
    "pytorch_lightning.callbacks",
    "pytorch_lightning.loggers",
    "torch.optim",
    "torchmetrics.classification",
)
LIGHTNING_PACKAGE = "pytorch_lightning"
SAFE_CALLBACKS = (
    "EarlyStopping",
    "EMAWeightAveraging",
    "LearningRateMonitor",
    "StochasticWeightAveraging",
    "Timer",
    "WeightAveraging",
)
SAFE_LOGGERS = ("CSVLogger", "TensorBoardLogger", "WandbLogger")
SAFE_LOGGER_KEYS = {
    "name",
    "_target_",
    "mode",
    "project",
    "entity",
    "images",
    "version",
    "default_hp_metric",
    "tags",
    "notes",
    "csv",  # these two hold nested loggers, which are validated as components
    "tensorboard",
}


def resolve_target(target: str) -> Callable[..., Any]:
    module_name, _, name = target.rpartition(".")
    if (package := target.partition(".")[0]) not in ("forgery", "albumentations", "pytorch_lightning", "torch"):
        EXTERNAL_PACKAGES.add(package)
        if str(Path.cwd()) not in sys.path:  # `python -m` does the same, so every entry point finds the same modules
            sys.path.append(str(Path.cwd()))
    try:
        with set_library_environment():
            module = importlib.import_module(module_name or name)
    except ModuleNotFoundError as error:
        if not _is_in_modules(module_name or name, [error.name or ""]):
            raise  # an import inside the user's module failed
        raise UserError(
            f"_target_={target}: there is no module {error.name}. Add its directory to PYTHONPATH."
        ) from error
    if not callable(attribute := getattr(module, name, None)):
        raise UserError(f"_target_={target}: {module.__name__} has no class or function named {name}")
    return attribute


def bind_component(config: ComponentConfig, key: str, /, **defaults: Any) -> partial[Any]:
    """Bind the arguments in `config` to its target. `defaults` are passed only if the target declares them."""
    target = resolve_target(config["_target_"])
    kwargs = {name: value for name, value in config.items() if name not in RESERVED_KEYS}
    parameters = inspect.signature(target).parameters
    accepts_any_keyword = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    if not accepts_any_keyword and (unknown_keys := [name for name in kwargs if name not in parameters]):
        raise UserError(f"{key}: unknown key {unknown_keys[0]}. Choices: {', '.join(parameters)}")
    defaults = {name: value for name, value in defaults.items() if name in parameters}
    kwargs = {name: _build_argument(value, f"{key}.{name}") for name, value in kwargs.items()}
    return partial(target, **defaults | kwargs)


def build_component(config: ComponentConfig, key: str, /, *args: Any, **defaults: Any) -> Any:
    """Call the target of `config` with `args`, or return None if `_target_` is null."""
    return bind_component(config, key, **defaults)(*args) if config.get("_target_") else None


def _build_argument(value: Any, key: str) -> Any:
    """Build the components nested in `value`. A config group, such as `${attention}`, becomes a factory."""
    if isinstance(value, list):
        return [_build_argument(element, key) for element in value]
    if not isinstance(value, dict):
        return value
    if "_target_" not in value:
        return {name: _build_argument(element, f"{key}.{name}") for name, element in value.items()}
    is_factory = value["_target_"] and ("name" in value or value.get("_partial_"))
    return bind_component(value, key) if is_factory else build_component(value, key)


def get_member_components(section: ComponentConfig) -> dict[str, ComponentConfig]:
    """Return the components of `section` by name. `section` is one component, or a mapping of names to components."""
    if section.get("_target_"):
        return {section.get("name", ""): section}
    return {name: value for name, value in section.items() if isinstance(value, dict) and value.get("_target_")}


def find_external_modules(config: Any) -> list[str]:
    """Return the modules that `config` names outside `BUILTIN_MODULES` and `LIBRARY_MODULES`, with no import."""
    modules = {target.rpartition(".")[0] or target for target in _iter_targets(config)}
    return sorted(module for module in modules if not _is_in_modules(module, BUILTIN_MODULES + LIBRARY_MODULES))


def find_modules_requiring_trust(config: Any) -> list[str]:
    """Return the modules that must be in `trust` for the stored `config` to be used."""
    return [*find_external_modules(config), *([LIGHTNING_PACKAGE] if any(_iter_unsafe_settings(config)) else [])]


def validate_trust(config: Any, trust: Sequence[str], path: Path) -> None:
    if untrusted := [module for module in find_external_modules(config) if not _is_in_modules(module, trust)]:
        flags, names = " ".join(f"--trust {module}" for module in untrusted), ",".join(untrusted)
        raise UserError(
            f"{path} needs code from outside forgery: {names}. None of it was imported. If you trust that code, "
            f"add `{flags}` to a forgery command, `trust=[{names}]` to forgery.run, or `trust={untrusted}` in Python."
        )
    for target in _iter_targets(config):
        if not _is_in_modules(target, trust) and not _is_builtin(target):
            raise UserError(
                f"{path} has _target_={target}, which is not a built-in component. Add its module to `trust` to run it."
            )
    if not _is_in_modules(LIGHTNING_PACKAGE, trust) and (setting := next(_iter_unsafe_settings(config), None)):
        raise UserError(
            f"{path} sets {setting}, which can upload or write outside the run directory. If you trust its config, add "
            f"`trust=[{LIGHTNING_PACKAGE}]`. For a logger, you can instead override it, such as logger=wandb_online."
        )


def _iter_unsafe_settings(config: Any) -> Iterator[str]:
    """Yield the Lightning settings in `config` that may upload data or write outside the run directory."""
    trainer = config.get("trainer", {}) if isinstance(config, dict) else {}
    yield from (f"trainer.{key}" for key in ("default_root_dir", "profiler") if trainer.get(key))
    for component in _iter_components(config):
        module, _, name = str(component["_target_"]).rpartition(".")
        if not _is_in_modules(module, [LIGHTNING_PACKAGE]):
            continue
        if name not in SAFE_CALLBACKS + SAFE_LOGGERS:
            yield f"the component {name}"
        elif name in SAFE_LOGGERS:
            yield from (f"logger.{key}" for key in component.keys() - SAFE_LOGGER_KEYS)
            for key in ("name", "version"):
                if not re.fullmatch(r"[\w-]*", str(component.get(key, ""))):
                    yield f"logger.{key}"
            if name == "WandbLogger" and component.get("mode") not in ("offline", "disabled"):
                yield "an online logger"


def _is_builtin(target: str) -> bool:
    """Check the module that defines `target`, since modules re-export names. Library functions may access files."""
    attribute = resolve_target(target)
    module = getattr(attribute, "__module__", None) or ""
    is_library_class = isinstance(attribute, type) and _is_in_modules(module, LIBRARY_MODULES)
    return is_library_class or _is_in_modules(module, BUILTIN_MODULES)


def _iter_targets(config: Any) -> Iterator[str]:
    return (str(component["_target_"]) for component in _iter_components(config))


def _iter_components(config: Any) -> Iterator[ComponentConfig]:
    if isinstance(config, dict):
        if config.get("_target_"):
            yield config
        config = list(config.values())
    for value in config if isinstance(config, list | tuple) else ():
        yield from _iter_components(value)


def _is_in_modules(name: str, modules: Sequence[str]) -> bool:
    return any(f"{name}.".startswith(f"{module}.") for module in modules)
