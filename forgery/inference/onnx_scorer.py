"""A scorer that runs a file from `forgery export` in ONNX Runtime."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from forgery.detection.attribution import Attribution
from forgery.detection.calibration import Calibration
from forgery.detection.out_of_distribution import OutOfDistribution, migrate_from_version_2
from forgery.environment import CPU_COUNT
from forgery.errors import UserError
from forgery.faces.crop import CropConfig
from forgery.formats import validate_format_version
from forgery.hub.onnx_sessions import list_onnx_devices, open_session
from forgery.inference.scorer import ModelMetadata, Scores, compute_cpu_batch_size


class OnnxScorer:
    def __init__(self, path: Path, device: str) -> None:
        devices = list_onnx_devices()
        if device not in ("auto", *devices):
            raise UserError(f"device={device} is unavailable in ONNX Runtime. Choices: auto, {', '.join(devices)}")
        try:
            self.session = open_session(path, CPU_COUNT, devices[0] if device == "auto" else device)
            stored = {key: json.loads(text) for key, text in self.session.get_modelmeta().custom_metadata_map.items()}
            validate_format_version(stored["format"], path)
            self.metadata = _parse_metadata(stored)
        except UserError:
            raise
        except Exception as error:  # ONNX Runtime's exceptions have no narrower common base class
            raise UserError(f"{path} is not a file from `forgery export` ({type(error).__name__})") from error
        self.batch_size = compute_cpu_batch_size(self.metadata.crop)

    def __call__(self, inputs: dict[str, np.ndarray]) -> Scores:
        output_names = [output.name for output in self.session.get_outputs()]
        outputs = dict(zip(output_names, self.session.run(None, inputs), strict=True))
        if "logit" in outputs:
            return Scores(**outputs)
        score = outputs["score"].astype(float).clip(1e-30, 1 - 1e-8)
        optional_outputs = {name: outputs.get(name) for name in ("map", "generated", "class_logits")}
        return Scores(np.log(score / (1 - score)), **optional_outputs)


def _parse_metadata(stored: dict[str, Any]) -> ModelMetadata:
    """Parse `stored`, with defaults for missing keys: calibrated graphs omit `slope`, and older formats omit more."""
    calibration = Calibration(
        **{field.name: stored[field.name] for field in fields(Calibration) if field.name in stored}
    )
    reference = stored.get("out_of_distribution") or (
        stored.get("familiarity") and migrate_from_version_2(stored["familiarity"])
    )
    return ModelMetadata(
        CropConfig(**stored["crop"]),
        calibration,
        OutOfDistribution(**reference) if reference else None,
        stored["about"],
        stored.get("threshold_set_on", "its validation data"),
        Attribution(**stored["attribution"]) if "attribution" in stored else None,
    )
