"""Migration of checkpoint metadata from earlier format versions. The weights need no migration."""

import re
from typing import Any

import torch

HEAD_CLASS_NAMES = {"regression": "RegressionHead", "pca": "PcaHead", "mam": "MamHead"}


def migrate_metadata_from_version_1(old_metadata: dict[str, Any]) -> dict[str, Any]:
    metadata = {
        "task": old_metadata["task"],
        "crop": old_metadata["recipe"],
        "about": {name.replace(" ", "_"): text for name, text in old_metadata["about"].items()},
        "seen": old_metadata["seen"],
        "seen_pictures": torch.zeros(0, 32, dtype=torch.uint8),
        "step": old_metadata["step"],
    }
    network = dict(old_metadata["network"])
    if network.get("norm") == "adain":
        network["norm"] = "instance_adain"
    if old_metadata["task"] == "vfrn" and network["warp"]:
        network["warp"] = "gated"
    if old_metadata["task"] != "detector":
        return metadata | {
            "network": network,
            "face_model": old_metadata["face_model"],
            "coarse_share": old_metadata.get("coarse_share", 0),
        }
    backbone, head = dict(network["backbone"]), network["attention"]
    size = backbone.pop("size")
    model = {
        "name": "attention",
        "_target_": "forgery.detection.network.Network",
        "backbone": {"name": backbone["model"], "weights": "random", **backbone, "points": {"middle": None}},
        "size": size,
        "attention": {
            "name": head,
            "_target_": None if head == "none" else f"forgery.detection.heads.{HEAD_CLASS_NAMES[head]}",
        },
        "placement": {"name": "middle", "module": network["point"]},
    }
    return metadata | {"model": model, "score": network["score"], "calibration": old_metadata["calibration"]}


def parse_provenance_from_version_3(about: dict[str, str]) -> dict[str, Any]:
    """Return the detector metadata fields that versions 1 to 3 stored only as display text in `about`."""
    sources = [source.removeprefix("before that, ") for source in about["trained_on"].split("; ")]
    matches = (re.fullmatch(r"(.+) \(\d+ .+\)", source) for source in sources)  # such as "ffpp (20 real, 5 Deepfakes)"
    return {
        "training_datasets": sorted({match[1] for match in matches if match}),
        "has_unknown_training_data": "unknown data" in sources,
        "has_random_initial_weights": about.get("started_from") == "random weights",
    }
