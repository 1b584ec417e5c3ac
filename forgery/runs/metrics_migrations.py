"""Migration of metrics.json from format versions 1 to 3, which lack entries that the reports read."""

import re
from typing import Any

from forgery.protocols import PROTOCOL_DESCRIPTIONS

# Versions 1 and 2 stored warnings as notes. These patterns identify them by kind.
WARNING_PATTERNS = {
    "leakage": r"(^|: )leakage:|shares people",
    "shortcut": r"(^|: )shortcut:",
    "not_comparable": "no evidence about real forgeries",
}


def migrate_metrics(metrics: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    """Return `metrics` in the current format. `config` is the migrated config of the same run."""
    if "caveats" not in metrics:
        metrics = _migrate_from_version_2(metrics)
    if metrics["task"] == "detector" and "backbone" not in metrics["about"]:
        metrics = metrics | {"about": metrics["about"] | {"backbone": get_backbone_name(config["model"])}}
    return metrics


def get_backbone_name(model_config: dict[str, Any]) -> str:
    """Return the name of the backbone in `model_config`, or the model's own name if it has no backbone config."""
    backbone = model_config.get("backbone")
    return str((backbone if isinstance(backbone, dict) else model_config).get("name", ""))


def _migrate_from_version_2(metrics: dict[str, Any]) -> dict[str, Any]:
    notes, trained_on = metrics.get("notes", []), metrics["about"].get("trained on", "")
    warnings = [
        {"kind": kind, "text": note}
        for note in notes
        for kind, pattern in WARNING_PATTERNS.items()
        if re.search(pattern, note, re.I)
    ]
    datasets = [name for name in metrics["test"].get("by_dataset", {}) if f" {name} (" in f" {trained_on}"]
    best_entries = [
        entry for entry in metrics["history"] if f"step {entry['step']}," in metrics["about"].get("checkpoint", "")
    ]
    validation = {
        name.removeprefix("val/"): value
        for entry in best_entries
        for name, value in entry.items()
        if name.startswith("val/")
    }
    about = metrics["about"] | (
        {"protocol": PROTOCOL_DESCRIPTIONS["before_0.3"]} if metrics["task"] == "detector" else {}
    )
    return metrics | {"about": about, "caveats": warnings, "trained_on": datasets, "val": validation}
