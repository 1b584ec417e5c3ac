"""The settings that a job's results depend on."""

import json
from typing import Any

from forgery.config.sections import SynthesisTask
from forgery.config.settings import Settings

DATA_KEYS = {"task", "stage", "seed", "data", "more", "test", "frames"}
TRAINING_KEYS = {"init_from", "split", "input", "crop", "optimizer", "scheduler", "callbacks", "trainer"}


def get_relevant_settings(settings: Settings) -> dict[str, Any]:
    """Return the subset of `settings` that determines the results. A sweep reuses a job whose subset is equal."""
    split_file = {"split_file": settings.split.file}
    if isinstance(settings.task, SynthesisTask):
        return settings.model_dump(include=DATA_KEYS | {"trials"}) | split_file
    detector, has_pseudo_fakes = settings.detector, settings.self_blend.share > 0
    # "before_0.3" counts as "forgery": a stored job keeps its protocol, and the sweep table names it.
    is_deepfakebench = settings.protocol == "deepfakebench"
    if settings.stage == "test":
        relevant = settings.model_dump(include=DATA_KEYS | {"checkpoint"}) | {"landmarks": settings.landmarks.name}
        if not settings.checkpoint:
            relevant |= settings.model_dump(include={"model", "input", "crop"})
        options: list[object] = [is_deepfakebench, detector.robustness, detector.verdict_files, has_pseudo_fakes]
        options += [detector.breakdown, settings.metrics]
        return relevant | split_file | ({"detector": options} if settings.is_detector else {})
    train, strategy = settings.train, settings.strategy
    relevant = settings.model_dump(include=DATA_KEYS | TRAINING_KEYS) | {
        "landmarks": settings.landmarks.name,
        "train": [None if train.epochs else train.steps, train.epochs, train.val_every, train.lr],
        "strategy": [strategy.devices, strategy.nodes, strategy.precision],
    }
    if not settings.is_detector:
        vfrn_keys = {"corrects_warp", "source_shape", "source_texture", "real_openings"}
        unused = {"vfrn": set(), "blender": vfrn_keys, "abm": vfrn_keys | {"warp"}}[settings.task.name]
        return relevant | {"generator": settings.generator.model_dump(exclude=unused)}
    relevant |= settings.model_dump(include={"detector", "augment"}) | {"model": _get_relevant_model_config(settings)}
    relevant |= settings.model_dump(include={"attribution", "metrics"}) | {"protocol": is_deepfakebench}
    if settings.map_supervision != "none":
        map_loss = {"warm_up": 0} | settings.map_loss  # earlier releases had no warm-up
        relevant["supervision"] = [settings.map_supervision, settings.supervision.weight, map_loss]
    if has_pseudo_fakes:
        relevant["pseudo_fakes"] = [settings.self_blend.share, settings.self_blend.paired, settings.pseudo_fakes]
        relevant["flicker"] = settings.input.frames > 1 and settings.self_blend.flicker
    return relevant


def _get_relevant_model_config(settings: Settings) -> dict[str, Any]:
    """Return the model config with `backbone.points` resolved to module names, and unused keys removed."""
    model, backbone, placement = dict(settings.model), settings.backbone, settings.placement
    if isinstance(model.get("backbone"), dict):
        freeze = backbone.points.get(backbone.freeze or "", backbone.freeze)
        unused = ["points", "size"] if backbone.tune == "adapters" else ["points", "size", "rank", "adapt_mlp"]
        backbone_config = model["backbone"] | dict.fromkeys(unused) | {"freeze": freeze}
        model["backbone"] = {key: value for key, value in backbone_config.items() if value}
    if not (model.get("normalise_tokens") and settings.attention["_target_"]):
        model.pop("normalise_tokens", None)
    if isinstance(model.get("placement"), dict):
        module_name = placement.module or backbone.points.get(placement.name)
        model["placement"] = module_name if settings.attention["_target_"] else None
    return model


def compute_method_key(settings: Settings) -> str:
    """Return a key that is equal for all seeds of one method. `task.generators` is excluded, as it differs per seed."""
    relevant = get_relevant_settings(settings)
    return json.dumps(relevant | {"seed": None, "task": relevant["task"] | {"generators": None}}, sort_keys=True)
