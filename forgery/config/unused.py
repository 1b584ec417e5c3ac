"""Detection of overrides that the job would ignore."""

from collections.abc import Sequence

from forgery import HOME
from forgery.config.settings import Settings
from forgery.errors import UserError

MULTIPLE_CHOICE_GROUPS = ("callbacks", "experiment", "logger")


def get_overridden_keys(overrides: Sequence[str]) -> set[str]:
    return {override.partition("=")[0].lstrip("+") for override in overrides}


def validate_overrides_are_used(settings: Settings, overrides: Sequence[str]) -> None:
    _validate_single_choices(overrides)
    if settings.train.epochs and "train.steps" in get_overridden_keys(overrides):
        raise UserError(
            f"train.epochs={settings.train.epochs} replaces train.steps. Remove one of them, or set train.epochs=null."
        )
    if not settings.is_detector or settings.stage != "train" or settings.init_from:
        return
    model = settings.model
    overridden_groups = {key.partition(".")[0] for key in get_overridden_keys(overrides)}
    unused_groups = [group for group in ("backbone", "attention", "placement") if group not in model]
    if not settings.attention["_target_"] and "attention" in unused_groups:
        unused_groups.remove("attention")  # attention=none is valid for every model
    if "attention" not in model and settings.is_built_in_model:
        unused_groups += ["map_loss"]
    if group := next((group for group in unused_groups if group in overridden_groups), None):
        raise UserError(f"model={model['name']} does not use `{group}`. Remove that override, or choose another model.")
    if "pseudo_fakes" in overridden_groups and not settings.self_blend.share:
        raise UserError(
            "`pseudo_fakes` is not used while self_blend.share=0. Raise self_blend.share, or remove the override."
        )


def _validate_single_choices(overrides: Sequence[str]) -> None:
    """Reject a list of options for a config group. Hydra merges them, so the last one replaces the others."""
    for override in overrides:
        key, _, value = override.lstrip("+").partition("=")
        group = key.partition("@")[0]
        is_list = value.strip().startswith("[") and "," in value
        if is_list and group not in MULTIPLE_CHOICE_GROUPS and (HOME / "conf" / group).is_dir():
            raise UserError(
                f"{override}: the group {group} takes one option, got a list. "
                f"For one job per option, use -m {override.replace('[', '').replace(']', '')}"
            )
