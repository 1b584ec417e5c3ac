"""Copying of a checkpoint's model and data settings into a job's config, so that the stored config is complete."""

import logging
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from forgery import HOME
from forgery.checkpoints.metadata import CheckpointMetadata
from forgery.components import ComponentConfig, validate_trust
from forgery.config.compose import load_builtin_config, to_settings
from forgery.config.settings import Settings, parse_settings
from forgery.detection.checkpoint import load_detector_checkpoint, override_backbone
from forgery.detection.model_path import resolve_model_path
from forgery.errors import UserError
from forgery.generation.metadata import GeneratorMetadata
from forgery.runs.config_migrations import MIGRATED_READER_OPTIONS
from forgery.runs.directory import RunDirectory

logger = logging.getLogger(__name__)


def inherit_model_settings(composed: DictConfig, overridden_keys: set[str]) -> Settings:
    """Return the settings with the model and crop of `checkpoint` or `init_from`. The user set `overridden_keys`."""
    settings = to_settings(composed)
    run = Path(settings.checkpoint or settings.init_from or "")
    if settings.is_detector:
        metadata: CheckpointMetadata = load_detector_checkpoint(run, settings.trust)[0]
        config = to_settings(_inherit_rates(composed, metadata, overridden_keys)).model_dump()
        _inherit_detector(metadata, config, overridden_keys)
    else:
        config = settings.model_dump()
        metadata = _inherit_generator(run, config)
    if settings.checkpoint and not _is_data_selected(settings, overridden_keys):
        _inherit_data(run, config, overridden_keys)
    crop = metadata.crop
    config["crop"] = {"size": crop.size, "margin": crop.margin, "align": crop.is_aligned, "template": crop.template}
    name = "clip" if crop.is_clip else "frame"
    config["input"] = {"name": name, "frames": crop.frames, "stride": crop.stride, "extras": list(crop.extras)}
    if settings.landmarks.name != "none":  # landmarks=none describes pre-cropped data, so it is not inherited
        config["landmarks"]["name"] = crop.landmarks
    inherited = parse_settings(config)
    if settings.init_from:
        logger.info("The model, its crop and its weights come from %s: %s.", run, metadata.about.model)
    return inherited


def _is_data_selected(settings: Settings, overridden_keys: set[str]) -> bool:
    """Return whether an override or a config file selects `data`, whose default is the sample."""
    is_overridden = any(key.partition(".")[0] == "data" for key in overridden_keys)
    return is_overridden or settings.data.get("_target_") != load_builtin_config("data", "sample")["_target_"]


def _inherit_data(run: Path, config: dict[str, Any], overridden_keys: set[str]) -> None:
    """Copy the datasets of `run` into `config`, with the settings that select their test faces."""
    checkpoint_directory = resolve_model_path(run).absolute().parent
    run_directory = RunDirectory(checkpoint_directory.parent)
    if checkpoint_directory != run_directory.checkpoint_directory or not (run_directory.path / "config.yaml").exists():
        raise UserError(
            f"checkpoint={run} has no data config, so stage=test needs `data`, such as data=folder data.root=DIR"
        )
    stored = parse_settings(run_directory.read_config())
    if "frames" not in overridden_keys:
        config["frames"] = stored.frames
    if "protocol" not in overridden_keys and stored.protocol == "deepfakebench":
        config["protocol"] = stored.protocol
    if "self_blend.share" not in overridden_keys:  # a dataset without fakes is tested on blends
        config["self_blend"]["share"] = stored.self_blend.share

    def copy_dataset(dataset: ComponentConfig) -> ComponentConfig:
        validate_trust([dataset], config["trust"], run)
        if dataset.get("extracted_frames", 0) == stored.frames:  # its default interpolates `frames`
            dataset = dataset | {"extracted_frames": config["frames"]}
        return {name: value for name, value in dataset.items() if name not in MIGRATED_READER_OPTIONS}

    config["data"] = copy_dataset(stored.data)
    for group in ("more", "test"):
        datasets = {name: dataset for name, dataset in getattr(stored, group).items() if name not in config[group]}
        config[group] = {name: copy_dataset(dataset) for name, dataset in datasets.items()} | config[group]
    logger.info("No `data` is given, so the datasets come from %s.", run_directory.path)


def _inherit_rates(composed: DictConfig, metadata: Any, overridden_keys: set[str]) -> DictConfig:
    """Copy the parent's learning rate and error rates before `composed` is resolved, for interpolations to use."""
    config = composed.copy()
    defaults = OmegaConf.load(HOME / "conf/config.yaml").detector
    is_lr_overridden = {"backbone", "experiment", "method", "budget", "train.lr", "optimizer.lr"} & overridden_keys
    if metadata.lr and not is_lr_overridden:  # the default backbone's learning rate may be far too high for this one
        config.train.lr = metadata.lr
    for name in ("false_alarm_rate", "miss_rate"):
        if (rate := getattr(metadata.calibration, name)) and f"detector.{name}" not in overridden_keys:
            config.detector[name] = rate if config.detector[name] == defaults[name] else config.detector[name]
    return config


def _inherit_detector(metadata: Any, config: dict[str, Any], overridden_keys: set[str]) -> None:
    task = "attribution" if metadata.attribution else "detector"
    if config["task"]["name"] != task and (config["init_from"] or "task" in overridden_keys):
        raise UserError(
            f"{config['checkpoint'] or config['init_from']} has the classes of task={task}, "
            f"got task={config['task']['name']}. Set task={task}."
        )
    config["task"]["name"] = task
    if config["detector"]["score"] == "map" and metadata.score != "map" and config["checkpoint"]:
        raise UserError(
            f"detector.score=map, but checkpoint={config['checkpoint']} scores by its softmax. "
            "Remove the override: every test also reports the map's score, as map_as_score."
        )
    if config["checkpoint"] or "detector.score" not in overridden_keys:
        config["detector"]["score"] = metadata.score
    # The set of trainable parameters may change, because the weights still load.
    changes = {key: config["backbone"][key] for key in ("freeze", "tune") if f"backbone.{key}" in overridden_keys}
    config["model"] = model = (
        _override_trainable_layers(metadata.model, changes) if config["init_from"] else metadata.model
    )
    if isinstance(model.get("backbone"), dict):
        backbone = {key: value for key, value in model["backbone"].items() if key != "class_count"}
        if backbone.keys() <= config["backbone"].keys():
            config["backbone"] |= {"freeze": None, "tune": "all"} | backbone
    config |= {group: model[group] for group in ("attention", "placement") if isinstance(model.get(group), dict)}


def _override_trainable_layers(model: ComponentConfig, changes: dict[str, Any]) -> ComponentConfig:
    new_model = override_backbone(model, **changes)
    if new_model != model and "adapters" in (model["backbone"].get("tune"), changes.get("tune")):
        raise UserError(
            f"With adapters, backbone.tune and backbone.freeze determine the parameters and cannot change, "
            f"got {changes}."
        )
    return new_model


def _inherit_generator(run: Path, config: dict[str, Any]) -> CheckpointMetadata:
    metadata, _ = GeneratorMetadata.load_checkpoint(run, config["task"]["name"])
    for section in (config["task"], config["generator"]):
        section |= {key: value for key, value in metadata.network.items() if key in section}
    config["generator"]["face_model"] = metadata.face_model
    config["generator"]["corrects_warp"] &= config["generator"]["warp"]
    return metadata
