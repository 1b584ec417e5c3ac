"""Creation of timm models with pretrained, random or local weights."""

from pathlib import Path
from typing import Any

import huggingface_hub
import timm
import torch
from torch import nn

from forgery.errors import UserError

CLIP_BASE = "vit_base_patch16_clip_quickgelu_224.openai"
CLIP_LARGE = "vit_large_patch14_clip_quickgelu_224.openai"
FILE_NAMES = {CLIP_BASE: "open_clip_pytorch_model.bin", CLIP_LARGE: "open_clip_model.safetensors"}
# The built-in backbones are pinned to hub revisions, because the weights behind a name can change.
REVISIONS = {
    CLIP_LARGE: "18d0535469bb561bf468d76c1d73aa35156c922b",
    "efficientnet_b0.ra_in1k": "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
    "resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "vit_base_patch14_dinov2.lvd142m": "4685c99dabffe5affac90bd99dbffd25801ae58d",
    "vit_large_patch14_dinov2.lvd142m": "4741e1cafbf45415e77074bb0cb42dba76c8684a",
    "vit_small_patch14_dinov2.lvd142m": "4610ca143709d58a633b6397a74412c2c3842454",
    CLIP_BASE: "977e3dd0ec55ab8da155f2fbeb6b5f54948b6e3d",
}


class WeightsError(UserError):
    def __init__(self, cause: str, config_key: str) -> None:
        super().__init__(f"{cause}\nSet {config_key}=FILE, or {config_key}=random for random initialisation.")
        self.cause = cause


def create_timm_model(name: str, weights: str, config_key: str, **options: Any) -> nn.Module:
    """Create the timm model `name`. `weights` is "pretrained", "random" or a path; errors cite `config_key`."""
    # This also rejects `hf-hub:` and `local-dir:` names, which an untrusted checkpoint could contain.
    if not timm.is_model(name):
        similar_names = ", ".join(timm.list_models(f"{name[:5]}*")[:8]) or "see timm.list_models()"
        raise UserError(f"timm has no model named {name}. Similar: {similar_names}")
    if weights == "random":
        return timm.create_model(name, pretrained=False, **options)
    if weights == "pretrained":
        return _load_pretrained(name, config_key, _get_pinned_source(name), options)
    if not Path(weights).is_file():
        raise UserError(f"{config_key}={weights} is not a file. Choices: pretrained, random, or a weights file")
    model = _load_pretrained(name, config_key, {"file": weights, "custom_load": False}, options)
    with torch.random.fork_rng([]):
        reloaded_model = _load_pretrained(name, config_key, {"file": weights, "custom_load": False}, options)
    # timm silently initialises missing keys at random, so those parameters differ between two loads.
    if missing_names := _find_differing_parameters(model, reloaded_model):
        raise UserError(
            f"{config_key}={weights} does not hold {name}'s weights (missing parameters: {len(missing_names)}, "
            f"such as {missing_names[0]}). To initialise from a run of forgery, use init_from=RUN."
        )
    return model


def _get_pinned_source(name: str) -> dict[str, str]:
    if name not in REVISIONS:
        return {}
    source = {"hf_hub_id": f"{timm.get_pretrained_cfg_value(name, 'hf_hub_id')}@{REVISIONS[name]}"}
    return source | ({"hf_hub_filename": FILE_NAMES[name]} if name in FILE_NAMES else {})


def _load_pretrained(name: str, config_key: str, source: dict[str, Any], options: dict[str, Any]) -> nn.Module:
    try:
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=source, **options)
    except Exception as error:  # hub clients and file formats raise many exception types
        reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
        cause = f"Could not load the weights of {name} ({reason})."
        if "file" not in source and (cache_directory := get_hub_cache_directory(name)).exists():
            cause += f" If the download is corrupt, delete {cache_directory}."
        raise WeightsError(cause, config_key) from error


def get_hub_cache_directory(name: str) -> Path:
    """Return the Hugging Face cache directory of the timm model `name`."""
    repository = (timm.get_pretrained_cfg_value(name, "hf_hub_id") or name).replace("/", "--")
    return Path(huggingface_hub.constants.HF_HUB_CACHE, f"models--{repository}")


def _find_differing_parameters(model: Any, reloaded_model: nn.Module) -> list[str]:
    """Return the names of the non-classifier parameters that differ between `model` and `reloaded_model`."""
    classifier_parameters = set(model.get_classifier().parameters())
    pairs = zip(model.named_parameters(), reloaded_model.parameters(), strict=True)
    return [
        name
        for (name, parameter), reloaded in pairs
        if parameter not in classifier_parameters and not torch.equal(parameter, reloaded)
    ]
