"""The README.md of a published detector."""

import shlex
import textwrap
from collections.abc import Iterable
from typing import Any

from forgery.components import find_external_modules
from forgery.detection.checkpoint import DetectorMetadata
from forgery.reports.run_report import format_headline

TEMPLATE = """\
---
library_name: forgery
pipeline_tag: image-classification
tags: [deepfake-detection, face-forgery]
---

# Face-forgery detector

{usage}

## Training

{training}

## Test results

{results}

## Limits

A score is not proof. Detectors often fail on generators, cameras and compression that they were not trained on, so
measure this one on your own data, and set its thresholds there with `forgery calibrate`. The terms of the training
data and of the initial weights may restrict its use.

## Contents

`model.safetensors` holds the weights, the model's config, the crop settings and the calibration. It also holds a
content hash and a 256-bit perceptual hash of the training and validation images, with which a test excludes them.
"""


def build_model_card(repository: str, metadata: DetectorMetadata, metrics: dict[str, Any] | None) -> str:
    """Return the card of `metadata`. `metrics` is the content of its run's metrics.json, if there is one."""
    modules = find_external_modules(metadata.model)
    options = "".join(f" --trust {shlex.quote(module)}" for module in modules)
    usage = [_format_block([f"forgery predict hf://{repository} FILES --out predictions{options}"])]
    if modules:
        usage.append(
            "The modules after `--trust` define the model. They are not part of forgery or of this repository."
        )
    if metadata.backbone_checksum:
        usage.append("The frozen backbone is downloaded from its own repository, and verified by its checksum.")
    training = metadata.about.to_display_dict() | {"input": f"face crops of {metadata.crop.size} px"}
    calibration = metadata.calibration
    training["threshold"] = (
        "none, so the model gives scores but no verdicts"
        if calibration.threshold is None
        else f"{calibration.threshold:.3f}, set on {metadata.threshold_set_on}"
    )
    return TEMPLATE.format(
        usage="\n\n".join(usage),
        training=_format_block(f"{name}: {text}" for name, text in training.items()),
        results=_format_results(metrics) if metrics else "None were published with these weights.",
    )


def _format_results(metrics: dict[str, Any]) -> str:
    lines = format_headline(metrics)
    lines += [f"protocol: {protocol}"] if (protocol := metrics["about"].get("protocol")) else []
    if kinds := sorted({warning["kind"].replace("_", " ") for warning in metrics["caveats"]}):
        lines.append(f"warnings in the run's report: {', '.join(kinds)}")  # their texts may name files
    return _format_block(lines)


def _format_block(lines: Iterable[str]) -> str:
    """Return `lines` as an indented code block, in which a dataset's name cannot act as Markdown or HTML."""
    return textwrap.indent("\n".join(lines), "    ")
