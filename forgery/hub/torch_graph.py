"""An interpreter that runs the ONNX graph of a face network in PyTorch, because ONNX Runtime's wheel has no CUDA.

It computes in float64, so that an input's result does not depend on the inputs that share its batch, or on TF32.
"""

from collections import defaultdict
from collections.abc import Callable
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional as F

MAX_BATCH_VALUES = 24_000_000  # of the inputs; YuNet's activations then take about 1 GB


def _convolve(
    features: Tensor, weight: Tensor, bias: Tensor | None = None, *, group: int = 1, **options: Any
) -> Tensor:
    strides, padding = options.get("strides", [1, 1]), options.get("pads", [0, 0])[:2]
    if weight.shape[2:] != (1, 1) or (group, strides, padding) != (1, [1, 1], [0, 0]):
        return F.conv2d(features, weight, bias, strides, padding, groups=group)
    # A matrix product avoids cuDNN, which builds a plan for each new image size and batch size.
    products = torch.bmm(weight.flatten(1).expand(len(features), -1, -1), features.flatten(2))
    return (products if bias is None else products.add_(bias[:, None])).unflatten(2, features.shape[2:])


# The operators of YuNet, MobileFaceNet and 3DDFA_V2, with the attribute values that those graphs use.
OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": torch.add,
    "BatchNormalization": lambda x, scale, bias, mean, variance: F.batch_norm(x, mean, variance, scale, bias),
    "Clip": torch.clamp,
    "Conv": _convolve,
    "Gemm": lambda x, weight, bias, **_: F.linear(x, weight, bias),
    "MaxPool": lambda x, kernel_shape, strides, **_: F.max_pool2d(x, kernel_shape, strides),
    "ReduceMean": lambda x, axes, keepdims: x.mean(axes, bool(keepdims)),
    "Relu": torch.relu,
    "Reshape": lambda x, shape, **_: x.reshape(len(x), *shape[1:]),  # the graphs fix the batch size at 1
    "Resize": lambda x, _roi, scales, **_: F.interpolate(x, scale_factor=scales[2:]),
    "Sigmoid": torch.sigmoid,
    "Transpose": lambda x, perm: x.permute(perm),
}
SHAPE_OPERATORS = ("Clip", "Reshape", "Resize")  # their constant inputs are Python values


class TorchGraph:
    def __init__(self, model: Path | bytes, device: str) -> None:
        graph = (onnx.load(model) if isinstance(model, Path) else onnx.load_from_string(model)).graph
        self.device = torch.device(device)
        # In the default stream, each call would wait for the detector's batch.
        self.stream = torch.cuda.Stream(self.device, priority=-1) if self.device.type == "cuda" else None
        self.input_name, self.output_names = graph.input[0].name, [output.name for output in graph.output]
        stored = {tensor.name: tensor for tensor in graph.initializer}
        stored |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
        self.constants: dict[str, Any] = {}
        self.nodes = []
        last_readers = {name: node.output[0] for node in graph.node for name in node.input}
        for node in (node for node in graph.node if node.op_type != "Constant"):
            for name in stored.keys() & set(node.input):
                values = numpy_helper.to_array(stored[name])
                self.constants[name] = values.tolist() if node.op_type in SHAPE_OPERATORS else self._to_tensor(values)
            attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
            dead_names = {name for name in node.input if last_readers[name] == node.output[0]} - {*self.output_names}
            self.nodes.append((OPERATORS[node.op_type], list(node.input), attributes, node.output[0], dead_names))

    def __call__(self, batches: list[np.ndarray]) -> list[list[np.ndarray]]:
        """Return the float32 outputs for each of `batches`. Those of equal shape are concatenated and run together."""
        indices_by_shape = defaultdict(list)
        for index, batch in enumerate(batches):
            indices_by_shape[batch.shape].append(index)
        results: list[list[np.ndarray]] = [[] for _ in batches]
        for shape, all_indices in indices_by_shape.items():
            for indices in batched(all_indices, max(MAX_BATCH_VALUES // int(np.prod(shape)), 1)):
                for output in self._run_graph(np.concatenate([batches[index] for index in indices])):
                    for index, rows in zip(indices, np.split(output, len(indices)), strict=True):
                        results[index].append(rows)
        return results

    def _to_tensor(self, values: np.ndarray) -> Tensor:
        with torch.cuda.stream(self.stream):
            return torch.from_numpy(np.require(values, requirements="W")).to(self.device).double()

    @torch.inference_mode()
    def _run_graph(self, batch: np.ndarray) -> list[np.ndarray]:
        values = self.constants | {self.input_name: self._to_tensor(batch)}
        with torch.cuda.stream(self.stream):
            for operator, input_names, attributes, output_name, dead_names in self.nodes:
                values[output_name] = operator(*(values[name] for name in input_names), **attributes)
                for name in dead_names:
                    del values[name]
            return [values[name].float().contiguous().cpu().numpy() for name in self.output_names]
