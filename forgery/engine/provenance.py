"""The display text that describes how a detector was trained."""

from pathlib import Path

import pandas as pd

from forgery.checkpoints.metadata import Provenance
from forgery.components import get_member_components
from forgery.config.settings import Settings
from forgery.detection.checkpoint import DetectorMetadata
from forgery.detection.datamodule import DetectorDataModule


def select_used_rows(data: DetectorDataModule) -> pd.DataFrame:
    """Return the train split's manifest, without its fakes if pseudo-fakes replace all of them."""
    manifest = data.training.manifest
    return manifest[manifest.label == 0] if data.pseudo_fake_fraction == 1 else manifest


def build_provenance(
    settings: Settings, data: DetectorDataModule, parent: DetectorMetadata | None, has_map: bool
) -> Provenance:
    used_rows = select_used_rows(data)
    sources = [
        f"{name} ({', '.join(f'{count} {fake_type}' for fake_type, count in rows.kind.value_counts().items())})"
        for name, rows in used_rows.groupby("dataset")
    ]
    if data.pseudo_fake_fraction:
        sources.append(f"{_describe_pseudo_fakes(settings)} of those reals")
    if parent:
        sources.append(f"before that, {parent.about.trained_on}")
    has_masks = bool(data.pseudo_fake_fraction or (used_rows.has_mask | used_rows.whole)[used_rows.label == 1].any())
    weights_name = Path(settings.backbone.weights).name if "backbone" in settings.model else "its constructor's"
    return Provenance(
        model=_describe_model(settings),
        method=_describe_method(settings, has_map, has_masks),
        started_from=f"the run {Path(settings.init_from).name}" if settings.init_from else f"{weights_name} weights",
        budget=f"{settings.budget.name}: {settings.train.describe_length()} at {settings.crop.size} px",
        trained_on="; ".join(sources),
    )


def _describe_pseudo_fakes(settings: Settings) -> str:
    if (name := settings.pseudo_fakes.get("name")) == "blends" and "_target_" in settings.pseudo_fakes:
        return "self-blends and splices" if settings.pseudo_fakes.get("splices") else "self-blends"
    return f"pseudo-fakes ({', '.join(get_member_components(settings.pseudo_fakes)) or name})"


def _describe_model(settings: Settings) -> str:
    model, phrases = settings.model, []
    if model["name"] != "attention":
        phrases.append(model["name"])
    if "backbone" in model:
        phrases.append(settings.backbone.name)
    if "attention" in model:
        placement = f" at {settings.placement.module or settings.placement.name}" if "placement" in model else ""
        phrases.append(f"{settings.attention['name']} map{placement}" if settings.attention["_target_"] else "no map")
    if settings.input.frames > 1:
        phrases.append(f"clips of {settings.input.frames} frames")
    return ", ".join(phrases)


def _describe_method(settings: Settings, has_map: bool, has_masks: bool) -> str:
    supervision = settings.map_supervision if has_map else "none"
    if supervision == "supervised" and not has_masks:
        supervision = "weak"  # fakes without a mask get the weakly supervised loss
    loss = "no map loss" if supervision == "none" else f"{settings.map_loss['name']} map loss, {supervision}"
    return f"{loss}; augmentation: {settings.augment['name']}; optimiser: {settings.optimizer['name']}"
