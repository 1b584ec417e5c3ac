import numpy as np
import onnx
from onnx import TensorProto, helper

from forgery.faces.align import extract_five_points
from forgery.faces.identity import FaceEmbedder
from forgery.faces.morphable import Pose
from tests.synthetic_media import create_texture


def test_embedder_aligns_face_before_embedding(tmp_path, model):
    input_info = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3, 112, 112])
    output_info = helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 3, 14, 14])
    pooling = helper.make_node("AveragePool", ["x"], ["y"], kernel_shape=[8, 8], strides=[8, 8])
    graph = helper.make_graph([pooling], "g", [input_info], [output_info])
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "net.onnx"
    )
    embedder, image = FaceEmbedder(str(tmp_path / "net.onnx")), create_texture(0, (200, 200))
    points = extract_five_points(Pose(6, np.array([100, 100])).project_points(model.mean[model.landmarks68])[:, :2])
    embedding = embedder(image, points)
    assert embedding @ embedder(np.ascontiguousarray(np.rot90(image)), points[:, ::-1] * [1, -1] + [0, 199]) > 0.999
    assert embedding @ embedder(create_texture(1, (200, 200)), points) < 0.95
