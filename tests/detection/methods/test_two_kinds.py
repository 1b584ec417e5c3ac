import math

import pytest
import torch

import forgery
from forgery.detection.heads import RegressionHead
from forgery.detection.methods.two_kinds import TwoKinds
from tests.helpers import SMALL_JOB, run_cli, run_training
from tests.synthetic_media import create_texture


def test_exported_generated_logit_matches_checkpoint(tmp_path):
    tiny_overrides = ["backbone.model=test_vit", "backbone.weights=random", "pseudo_fakes=video"]
    run_training(tmp_path / "run", "+experiment=general", *SMALL_JOB, *tiny_overrides)
    assert run_cli("export", tmp_path / "run", "--out", tmp_path / "a.onnx") == 0
    detector, exported_detector = (forgery.load_detector(tmp_path / name) for name in ("run", "a.onnx"))
    crops = {"images": create_texture(0, (48, 48))[None]}
    assert detector.score_batch(crops).generated != 0
    assert exported_detector.score_batch(crops).generated == pytest.approx(
        detector.score_batch(crops).generated, abs=1e-3
    )


def test_logit_transform_is_applied_before_the_outputs_are_joined():
    network = TwoKinds({"model": "test_vit", "readout": 1}, 32, RegressionHead, logit_transform=[[2, 1, 3], [-1, 4, 5]])
    with torch.no_grad():  # both classifiers have zero weights, so their biases are the raw logits (0.5, -2)
        network.backbone.fc[1].bias.copy_(torch.tensor([1, 1.5]))
        network.generated[2].bias.fill_(-2)
        output = network.eval()(torch.zeros(1, 32, 32, 3))
    assert output.kinds.tolist() == [[2, -3.5]]
    assert output.logits[0, 1].item() == pytest.approx(math.log(math.exp(2) + math.exp(-3.5)))
