"""3DDFA_V2's network (Guo et al., ECCV 2020): a half-width MobileNet-V1 with a landmark and a parameter head."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from forgery.faces import boxes
from forgery.faces.crop import crop_image
from forgery.hub.assets import TDDFA_NETWORK
from forgery.hub.onnx_network import OnnxNetwork
from forgery.hub.onnx_sessions import get_converted_model

CONVERTED_SHA256 = "c88236fa2313538ae8278e93ec4499eb919ef8da458eaa82af39a69d79e9c689"
INPUT_SIZE = 120
BLOCK_NAMES = ["dw2_1", "dw2_2", "dw3_1", "dw3_2", "dw4_1", "dw4_2", *(f"dw5_{index}" for index in range(1, 7)), "dw6"]
DOWNSAMPLING_BLOCKS = ("dw2_2", "dw3_2", "dw4_2", "dw5_6")


class Tddfa:
    def __init__(self, torch_device: str | None = None) -> None:
        self.network = OnnxNetwork(_get_model, torch_device)

    def predict_batch(
        self, images: Sequence[np.ndarray], windows: Sequence[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (N, 68, 2) landmarks in image pixels and (N, 62) standardised Basel parameters for `windows`."""
        crops = np.stack(
            [crop_image(image, window, INPUT_SIZE)[..., ::-1] for image, window in zip(images, windows, strict=True)]
        )
        bgr = np.ascontiguousarray(crops.transpose(0, 3, 1, 2), np.float32)
        points, parameters = self.network((bgr - 127.5) / 128)
        normalised_points = (points.reshape(-1, 2, 68).transpose(0, 2, 1) + 1) / 2
        corners = np.stack(windows)[:, None]
        return corners[..., :2] + normalised_points * (corners[..., 2:] - corners[..., :2]), parameters


def _get_model() -> Path | bytes:
    return get_converted_model("3ddfa.onnx", CONVERTED_SHA256, partial(_convert_to_onnx, TDDFA_NETWORK.fetch()))


def _convert_to_onnx(checkpoint: Path) -> Any:
    """Convert `checkpoint` to ONNX. The layers are so small that two thirds of PyTorch's time is overhead."""
    import torch
    from onnx import TensorProto, helper, numpy_helper

    # PyTorch 2.16's `weights_only` rejects this legacy format. The file's checksum has been verified.
    state_dict = torch.load(checkpoint, map_location="cpu", weights_only=False)["state_dict"]
    weights = {key.removeprefix("module."): value.numpy() for key, value in state_dict.items() if value.ndim}
    layers = [("conv1", "bn1", 2)]
    for block in BLOCK_NAMES:
        layers += [
            (f"{block}.conv_dw", f"{block}.bn_dw", 2 if block in DOWNSAMPLING_BLOCKS else 1),
            (f"{block}.conv_sep", f"{block}.bn_sep", 1),
        ]
    nodes, features = [], "input"
    for conv, norm, stride in layers:
        channels, _, kernel_size, _ = weights[f"{conv}.weight"].shape
        groups = channels if conv.endswith("_dw") else 1
        attributes: dict[str, Any] = {"strides": [stride] * 2, "pads": [kernel_size // 2] * 4, "group": groups}
        statistics = [f"{norm}.{name}" for name in ("weight", "bias", "running_mean", "running_var")]
        nodes.append(helper.make_node("Conv", [features, f"{conv}.weight"], [conv], **attributes))
        nodes.append(helper.make_node("BatchNormalization", [conv, *statistics], [norm]))
        nodes.append(helper.make_node("Relu", [norm], [features := f"{norm}.relu"]))
    nodes.append(helper.make_node("ReduceMean", [features], ["pooled"], axes=[2, 3], keepdims=0))
    heads = ["fc_lm", "fc_param"]
    nodes += [helper.make_node("Gemm", ["pooled", f"{fc}.weight", f"{fc}.bias"], [fc], transB=1) for fc in heads]
    input_info = helper.make_tensor_value_info("input", TensorProto.FLOAT, ["batch", 3, INPUT_SIZE, INPUT_SIZE])
    outputs = [helper.make_tensor_value_info(head, TensorProto.FLOAT, None) for head in heads]
    constants = [numpy_helper.from_array(value, name) for name, value in weights.items()]
    graph = helper.make_graph(nodes, "3DDFA_V2", [input_info], outputs, constants)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def compute_box_window(box: np.ndarray) -> np.ndarray:
    mean_size = float((box[2:] - box[:2]).mean())
    return boxes.create_square(boxes.compute_centre(box) + np.array([0, 0.14 * mean_size]), 1.58 * mean_size)


def compute_landmark_window(landmarks: np.ndarray) -> np.ndarray:
    bounds = boxes.compute_bounds(landmarks)
    return boxes.create_square(boxes.compute_centre(bounds), 2**0.5 * boxes.compute_longer_side(bounds))
