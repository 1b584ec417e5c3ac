"""Export of a detector to a single ONNX file that runs without this package."""

import json
import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from forgery.detection.adapters import merge_adapters
from forgery.detection.checkpoint import DetectorMetadata, load_network
from forgery.detection.contract import create_example_inputs
from forgery.detection.network import Network
from forgery.detection.scoring import score_batch
from forgery.errors import UserError
from forgery.formats import FORMAT_VERSION
from forgery.hub.onnx_sessions import open_session
from forgery.storage.files import write_atomically

MAX_EXPORT_ERROR = 0.005


class _ExportWrapper(nn.Module):
    def __init__(self, metadata: DetectorMetadata, network: nn.Module, is_raw: bool) -> None:
        super().__init__()
        self.network, self.metadata, self.is_raw = network, metadata, is_raw

    def forward(self, images: Tensor, *extras: Tensor) -> dict[str, Tensor]:
        named_extras: dict[str, Tensor] = dict(zip(self.metadata.crop.extras, extras, strict=True))
        scores = score_batch(self.network, self.metadata, images, named_extras)
        if self.is_raw:
            return scores
        calibration = self.metadata.calibration
        score = (calibration.slope * scores["logit"] + calibration.offset).sigmoid()
        return {"score": score} | {
            name: scores[name] for name in ("map", "generated", "class_logits") if name in scores
        }


def export_onnx(run: Path, path: Path, trust: Sequence[str] = (), raw: bool = False) -> None:
    """Export `run` to `path`. With `raw`, the graph outputs `Scores`, and the calibration is stored as metadata."""
    metadata, network = load_network(run, trust)
    merge_adapters(network)
    model = _ExportWrapper(metadata, network, raw).eval()
    inputs = create_example_inputs(metadata.crop, 2)
    dynamic_shapes = torch.export.ShapesCollection()
    for tensor in inputs.values():
        dynamic_shapes[tensor] = {0: torch.export.Dim.DYNAMIC}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    program = torch.onnx.export(
        torch.export.export(model, tuple(inputs.values()), dynamic_shapes=dynamic_shapes),
        input_names=list(inputs),
        output_names=list(model(*inputs.values())),
        verbose=False,
    )
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # these hold stack traces with local file paths
    onnx_metadata = _build_onnx_metadata(metadata, network, raw)
    program.model.metadata_props.update({key: json.dumps(value) for key, value in onnx_metadata.items()})
    with write_atomically(path) as temporary_path:
        program.save(temporary_path, external_data=False)
        max_abs_error = _measure_export_error(temporary_path, model, {name: inputs[name][:1] for name in inputs})
        if not max_abs_error < MAX_EXPORT_ERROR:  # the exporter can convert a layer incorrectly without failing
            raise UserError(
                f"{path} was not written: the ONNX outputs differ from PyTorch's by {max_abs_error:.3f}, "
                f"and the tolerance is {MAX_EXPORT_ERROR}."
            )


def _build_onnx_metadata(metadata: DetectorMetadata, network: nn.Module, raw: bool) -> dict[str, Any]:
    buffer_names = ("mean", "std") if isinstance(network, Network) else ()
    normalisation = {name: getattr(network, name).ravel().tolist() for name in buffer_names}
    calibration = asdict(metadata.calibration)
    return {
        "format": FORMAT_VERSION,
        "crop": asdict(metadata.crop),
        "normalisation": {"inside_the_graph": True} | normalisation,
        **{key: value for key, value in calibration.items() if raw or key not in ("slope", "offset")},
        "threshold_set_on": metadata.threshold_set_on,
        "out_of_distribution": metadata.out_of_distribution and asdict(metadata.out_of_distribution),
        "about": metadata.about.to_display_dict(),
        **({"attribution": asdict(metadata.attribution)} if metadata.attribution else {}),
    }


def _measure_export_error(path: Path, model: _ExportWrapper, inputs: dict[str, Tensor]) -> float:
    """Return the maximum absolute difference between the outputs of the ONNX file at `path` and of `model`."""
    onnx_outputs = open_session(path).run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
    with torch.no_grad():
        pairs = zip(model(*inputs.values()).values(), onnx_outputs, strict=True)
        return max(float((expected - torch.from_numpy(actual)).abs().max()) for expected, actual in pairs)
