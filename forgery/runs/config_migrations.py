"""Migration of a run's config.yaml from earlier format versions."""

import copy
from typing import Any

from omegaconf import OmegaConf

# In versions 1 and 2, these keys selected an option of a config group.
GROUP_KEYS = {"map_loss": "supervision.loss", "augment": "detector.augment", "scheduler": "train.decay"}
NEW_IN_VERSION_2: dict[str, Any] = {
    "init_from": None,
    "trust": [],
    "test": {},
    "callbacks": {},
    "trainer": {},
    "jobs": "auto",
    "changed_code": "ask",
    "crop": {"align": False},
    "backbone": {"rank": 4, "adapt_mlp": False},
    "self_blend": {"paired": False},
}
NEW_IN_VERSION_3: dict[str, Any] = {
    "input": {"name": "frame", "frames": 1, "stride": 1, "extras": []},
    "crop": {"template": None},
    "detector": {"balance": 0, "miss_rate": 0.1, "verdict_files": 1000},
    "self_blend": {"flicker": 0.5},
}

_FLIP = {"_target_": "albumentations.HorizontalFlip"}
_LIGHT_TRANSFORMS = [
    _FLIP,
    {
        "_target_": "albumentations.Affine",
        "scale": [0.92, 1.08],
        "translate_percent": [-0.04, 0.04],
        "border_mode": 1,
        "p": 0.5,
    },
    {"_target_": "albumentations.RandomBrightnessContrast", "brightness_limit": 0.15, "contrast_limit": 0.15, "p": 0.3},
    {"_target_": "albumentations.RGBShift", "r_shift_limit": 15, "g_shift_limit": 15, "b_shift_limit": 15, "p": 0.3},
]
_DOWNSCALE = {
    "_target_": "albumentations.Downscale",
    "scale_range": [0.5, 0.9],
    "interpolation_pair": {"downscale": 3, "upscale": 2},
}
_BLUR = {"_target_": "albumentations.GaussianBlur", "sigma_limit": [0.3, 1.2]}
_STRONG_TRANSFORMS = [
    *_LIGHT_TRANSFORMS,
    {"_target_": "albumentations.OneOf", "p": 0.2, "transforms": [_DOWNSCALE, _BLUR]},
    {"_target_": "albumentations.ImageCompression", "quality_range": [40, 100], "p": 0.5},
]
# The components that version 1 had in its code, by group and name. They are not read from conf/, because editing a file
# there must not change the meaning of a stored run.
VERSION_1_COMPONENTS: dict[str, dict[str, dict[str, Any]]] = {
    "model": {
        "attention": {
            "_target_": "forgery.detection.network.Network",
            "backbone": "${backbone}",
            "size": "${crop.size}",
            "attention": "${attention}",
            "placement": "${placement}",
        }
    },
    "pseudo_fakes": {
        "blends": {
            "_target_": "forgery.data.pseudo_fakes.blends.Blends",
            "parts": "${self_blend.parts}",
            "splices": "${self_blend.splices}",
        }
    },
    "optimizer": {
        "adam": {
            "_target_": "torch.optim.Adam",
            "lr": "${train.lr}",
            "weight_decay": "${train.weight_decay}",
            "betas": "${train.betas}",
            "fused": True,
        }
    },
    "attention": {
        "none": {"_target_": None},
        "regression": {"_target_": "forgery.detection.heads.RegressionHead"},
        "pca": {"_target_": "forgery.detection.heads.PcaHead"},
        "mam": {"_target_": "forgery.detection.heads.MamHead"},
    },
    "map_loss": {
        "paper": {"_target_": "forgery.detection.losses.PaperLoss", "peak": 0.75},
        "balanced": {"_target_": "forgery.detection.losses.BalancedLoss", "l1_weight": 4},
    },
    "augment": {
        "none": {"_target_": None},
        "flip": {"_target_": "albumentations.Compose", "transforms": [_FLIP]},
        "light": {"_target_": "albumentations.Compose", "transforms": _LIGHT_TRANSFORMS},
        "strong": {"_target_": "albumentations.Compose", "transforms": _STRONG_TRANSFORMS},
    },
    "scheduler": {
        "constant": {"_target_": None},
        "cosine": {"_target_": "forgery.training.schedulers.warmup_cosine", "warmup": 0.1},
    },
}
VERSION_1_LOGGER = {
    "name": "wandb",
    "_target_": "pytorch_lightning.loggers.WandbLogger",
    "mode": "offline",
    "project": "forgery",
    "entity": None,
    "images": True,
}
MIGRATED_READER_OPTIONS = ("before_0_4", "first_frames")


def migrate_config(stored_config: dict[str, Any], version: int) -> dict[str, Any]:
    config = copy.deepcopy(stored_config)
    config = _migrate_from_version_1(config) if version < 2 else config
    config = _migrate_from_version_2(config) if version < 3 else config
    return _migrate_readers_from_version_3(config) if version < 4 else config


def _migrate_from_version_1(old_config: dict[str, Any]) -> dict[str, Any]:
    del (
        old_config["task"]["family"],
        old_config["backbone"]["quick_lr"],
        old_config["budget"]["detector"],
        old_config["budget"]["generator"],
    )
    for dataset in [old_config["data"], *old_config["more"].values()]:
        dataset.pop("suggests", None)
    if old_config["task"].get("norm") == "adain":
        old_config["task"]["norm"] = "instance_adain"
    if old_config["task"]["name"] == "vfrn" and old_config["generator"]["warp"]:
        old_config["generator"]["warp"] = "gated"
    option_names = {
        "model": "attention",
        "pseudo_fakes": "blends",
        "optimizer": "adam",
        "attention": old_config.pop("attention")["name"],
    }
    config: Any = OmegaConf.merge(
        {"logger": VERSION_1_LOGGER, "train": _get_train_defaults(old_config)}, NEW_IN_VERSION_2, old_config
    )
    option_names |= {group: OmegaConf.select(config, key) for group, key in GROUP_KEYS.items()}
    for group, name in option_names.items():
        config[group] = {"name": name, **VERSION_1_COMPONENTS[group][name]}
    new_config: Any = OmegaConf.to_container(config)
    return new_config | {group: OmegaConf.to_container(config[group], resolve=True) for group in option_names}


def _migrate_from_version_2(config: dict[str, Any]) -> dict[str, Any]:
    for section, name in (key.split(".") for key in GROUP_KEYS.values()):
        del config[section][name]
    warp = config["generator"]["warp"]
    config["generator"] |= dict.fromkeys(["corrects_warp", "source_shape", "source_texture"], warp is True)
    config["protocol"] = "before_0.3"
    config["generator"] |= {"warp": bool(warp), "real_openings": True}
    for section, values in (NEW_IN_VERSION_3 | {"train": _get_train_defaults(config)}).items():
        config[section] = values | config.get(section, {})
    # Version 2 accepted and ignored `supervision` for a model without a map.
    if "attention" not in config["model"] and config["model"]["_target_"].startswith("forgery."):
        config["supervision"]["name"] = "auto"
    return config


def _migrate_readers_from_version_3(config: dict[str, Any]) -> dict[str, Any]:
    """Set `MIGRATED_READER_OPTIONS`, so that each reader lists the files and masks in the run's stored split."""
    for dataset in [config["data"], *config["more"].values(), *config["test"].values()]:
        reader = str(dataset.get("_target_")).removeprefix("forgery.data.readers.").removesuffix(".read")
        if reader in ("df40", "deepfakebench_list"):
            dataset["before_0_4"] = True
        if reader in ("df40", "deepfakebench_list", "deepfakebench") and config["protocol"] == "deepfakebench":
            dataset["first_frames"] = None
    return config


def _get_train_defaults(config: dict[str, Any]) -> dict[str, Any]:
    if config["task"]["name"] == "detector":
        return {"betas": [0.9, 0.999], "monitor": "val/auc", "monitor_mode": "max"}
    return {"betas": [0.5, 0.999], "monitor": "val/loss", "monitor_mode": "min"}
