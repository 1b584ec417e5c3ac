"""YuNet (Wu, Peng and Yu, 2023), with the detections of OpenCV's `FaceDetectorYN` in under half of the time."""

from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from forgery.hub.assets import YUNET
from forgery.hub.onnx_network import OnnxNetwork
from forgery.hub.onnx_sessions import get_converted_model

CONVERTED_SHA256 = "8ac30af05a9f7267a598af409b7f5c1b91fa8ef37d098eb42c2919c02e4b6263"
STRIDES = (8, 16, 32)
MIN_CONFIDENCE, NMS_IOU_THRESHOLD = 0.6, 0.3
MAX_CPU_PIXELS = 320**2  # one core takes about as long for this input as the round trip to a GPU


class YuNet:
    def __init__(self, torch_device: str | None = None) -> None:
        self.network = OnnxNetwork(_get_model, torch_device)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Return a row per face in the RGB `image`: left, top, width, height, five (x, y) points and confidence."""
        height, width = image.shape[:2]
        padded = np.zeros((1, 3, height + -height % STRIDES[-1], width + -width % STRIDES[-1]), np.uint8)
        padded[0, :, :height, :width] = cv2.split(image)[::-1]
        run_network = self.network if height * width > MAX_CPU_PIXELS else self.network.run_on_cpu
        outputs = [output[0] for output in run_network(padded)]  # cls, obj, bbox and kps, each for all STRIDES
        level_count = len(STRIDES)
        rows = np.concatenate(
            [
                _decode_detections(outputs[level::level_count], STRIDES[level], padded.shape[3])
                for level in range(level_count)
            ]
        )
        retained_indices = cv2.dnn.NMSBoxes(
            rows[:, :4].astype(int).tolist(), rows[:, 14].tolist(), MIN_CONFIDENCE, NMS_IOU_THRESHOLD
        )
        return rows[list(retained_indices)]


def _get_model() -> Path | bytes:
    return get_converted_model("yunet.onnx", CONVERTED_SHA256, partial(_load_with_dynamic_size, YUNET.fetch()))


def _load_with_dynamic_size(path: Path) -> Any:
    """Load the ONNX file with dynamic input dimensions. It declares 640 px, but is fully convolutional."""
    import onnx

    model = onnx.load(path)
    for dimension, name in zip(model.graph.input[0].type.tensor_type.shape.dim[2:], ("height", "width"), strict=True):
        dimension.dim_param = name
    del model.graph.value_info[:]
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    return model


def _decode_detections(outputs: list[np.ndarray], stride: int, width: int) -> np.ndarray:
    """Decode one pyramid level's `outputs`, which are in grid cells relative to each cell's corner."""
    class_scores, object_scores, boxes, points = outputs
    confidence = np.sqrt(class_scores * object_scores)[:, 0]
    cells = np.flatnonzero(confidence >= MIN_CONFIDENCE)
    corners = np.array(np.divmod(cells, width // stride)[::-1], np.float32).T
    sizes = np.exp(boxes[cells, 2:])
    cell_coordinates = [corners + boxes[cells, :2] - sizes / 2, sizes, points[cells] + np.tile(corners, 5)]
    return np.hstack([np.hstack(cell_coordinates) * stride, confidence[cells, None]])
