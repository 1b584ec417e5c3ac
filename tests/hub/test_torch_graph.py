import numpy as np
import pytest

from forgery.faces import tddfa, yunet
from forgery.hub.assets import MOBILEFACENET
from forgery.hub.onnx_network import OnnxNetwork
from forgery.hub.torch_graph import TorchGraph

pytestmark = pytest.mark.real_data
MODELS = {  # the source, input sizes and input scale of each
    "yunet": (yunet._get_model, [(64, 96), (96, 64), (64, 96)], 255),
    "mobilefacenet": (MOBILEFACENET.fetch, [(112, 112)] * 3, 1),
    "3ddfa": (tddfa._get_model, [(120, 120)] * 3, 1),
}


def create_batches(name):
    _, sizes, scale = MODELS[name]
    return [scale * np.random.default_rng(seed).random((1, 3, *size), np.float32) for seed, size in enumerate(sizes)]


@pytest.mark.parametrize("name", MODELS)
def test_batched_outputs_match_onnx_runtime(real_data_directory, name):
    get_model, batches = MODELS[name][0], create_batches(name)
    for batch, outputs in zip(batches, TorchGraph(get_model(), "cpu")(batches), strict=True):
        for output, expected in zip(outputs, OnnxNetwork(get_model)(batch), strict=True):
            np.testing.assert_allclose(output, expected, atol=1e-4, strict=True)


def test_output_does_not_depend_on_the_batch(real_data_directory):
    graph, batches = TorchGraph(MOBILEFACENET.fetch(), "cpu"), create_batches("mobilefacenet")
    assert np.array_equal(graph(batches)[1][0], graph(batches[1:2])[0][0])
