"""Construction of Lightning's experiment loggers from the settings."""

import inspect
from typing import Any

from pytorch_lightning.loggers import Logger, WandbLogger

from forgery.components import ComponentConfig, bind_component, build_component, resolve_target
from forgery.config.sections import SynthesisTask
from forgery.config.settings import Settings
from forgery.reports.dashboard import build_wandb_settings
from forgery.runs.directory import RunDirectory

LAUNCH_KEYS = {"resume", "trust", "jobs", "changed_code"}
TAGGED_GROUPS = ("task", "model", "backbone", "budget")
MAX_TAG_LENGTH = 64  # wandb's limit
MODEL_GROUPS = {"backbone", "attention", "placement"}
DETECTOR_TRAINING_KEYS = {"supervision", "map_loss", "augment", "pseudo_fakes"}
DETECTOR_KEYS = {
    "model",
    "detector",
    "self_blend",
    "input",
    "protocol",
    "metrics",
    *MODEL_GROUPS,
    *DETECTOR_TRAINING_KEYS,
}
TRAINING_KEYS = {"budget", "train", "optimizer", "scheduler", "callbacks", *DETECTOR_TRAINING_KEYS}


def build_loggers(settings: Settings, run_directory: RunDirectory) -> list[Logger]:
    return [_build_logger(config, settings, run_directory) for config in settings.logger_configs]


def get_used_config(settings: Settings) -> dict[str, Any]:
    """Return `settings` without the sections that its task and stage ignore."""
    is_synthesis = isinstance(settings.task, SynthesisTask)
    unused_keys = LAUNCH_KEYS | ({"generator"} if is_synthesis else {"trials"})
    unused_keys |= set() if settings.is_attribution else {"attribution"}
    if settings.is_detector:
        unused_keys |= {"generator", *(MODEL_GROUPS - settings.model.keys())}
        unused_keys |= {"map_loss"} if settings.map_supervision == "none" else set()
        unused_keys |= set() if settings.self_blend.share else {"pseudo_fakes"}
    else:
        unused_keys |= DETECTOR_KEYS
    if settings.stage == "test" or is_synthesis:
        unused_keys |= TRAINING_KEYS
    unused_keys |= {key for key in ("attribution", "metrics") if not getattr(settings, key)}
    config = settings.model_dump(exclude=unused_keys)
    config.get("budget", {}).pop("steps", None)  # it lists every task, and train.steps is this task's
    return config


def build_tags(settings: Settings) -> list[str]:
    """Return a wandb tag, such as `backbone:xception`, for each main choice that the job uses."""
    config = get_used_config(settings)
    choices = {group: config[group]["name"] for group in TAGGED_GROUPS if group in config}
    reader = str(settings.data.get("_target_")).removesuffix(".read").rpartition(".")[2]
    return [
        f"{key}:{name}"[:MAX_TAG_LENGTH] for key, name in (choices | {"stage": settings.stage, "data": reader}).items()
    ]


def _build_logger(config: ComponentConfig, settings: Settings, run_directory: RunDirectory) -> Logger:
    config = {key: value for key, value in config.items() if key != "images"}
    logger_class = resolve_target(config["_target_"])
    if not (inspect.isclass(logger_class) and issubclass(logger_class, WandbLogger)):
        return build_component(config, "logger", save_dir=run_directory.path, name=config["name"])
    sweep = settings.sweep
    info = run_directory.info if run_directory.is_started else None  # other ranks may start before rank 0 writes it
    defaults = {
        "save_dir": run_directory.path,
        "id": info and info.id,  # so that a resumed run continues its wandb run
        "name": f"{sweep.row} seed={settings.seed}" if sweep else run_directory.path.name,
        "group": sweep.name if sweep else None,
        "job_type": f"{settings.task.name}/{settings.stage}",
        "config": get_used_config(settings) | {"git_commit": info and info.git_commit},
        "settings": build_wandb_settings(),
    }
    options: dict[str, Any] = defaults | bind_component(config, "logger").keywords
    options["tags"] = [*build_tags(settings), *(options.get("tags") or [])]
    return logger_class(**options)
