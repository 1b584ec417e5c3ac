import json

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import forgery
from forgery import HOME
from forgery.detection.checkpoint import load_network
from forgery.detection.output import compute_fake_logit
from tests.helpers import TINY_DETECTOR, run_cli, run_training
from tests.synthetic_media import create_texture

TRANSFORMER_OVERRIDES = (
    "backbone=dinov2_small backbone.weights=random backbone.depth=5 placement=late crop.size=42 backbone.tune=adapters"
)


@pytest.fixture(
    scope="module",
    params=["attention=none", "attention=pca", "attention=mam detector.score=map", TRANSFORMER_OVERRIDES],
)
def exported_run(request, tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("export")
    run_training(run_directory, *TINY_DETECTOR, *request.param.split())
    assert run_cli("export", run_directory, "--out", run_directory / "a.onnx") == 0
    return run_directory


def test_onnx_outputs_match_pytorch(exported_run):
    metadata, network = load_network(exported_run)
    session = onnxruntime.InferenceSession(exported_run / "a.onnx")
    size = json.loads(session.get_modelmeta().custom_metadata_map["crop"])["size"]
    for batch_size in (1, 3):
        images = np.array([create_texture(seed, (size, size)) for seed in range(batch_size)])
        scores, *maps = session.run(None, {"images": images})
        with torch.no_grad():
            output = network(torch.from_numpy(images))
        expected_scores = metadata.calibration.to_score(compute_fake_logit(output, metadata.score))
        assert scores == pytest.approx(expected_scores, abs=1e-3)
        assert not maps if output.map is None else np.allclose(maps[0], output.map[:, 0], atol=1e-4)


def test_onnx_file_contains_no_source_path(exported_run):
    assert str(HOME).encode() not in (exported_run / "a.onnx").read_bytes()


def test_export_with_mismatched_outputs_writes_no_file(tmp_path, detector_run, monkeypatch, capsys):
    run_session = onnxruntime.InferenceSession.run
    monkeypatch.setattr(
        onnxruntime.InferenceSession, "run", lambda *args: [output + 0.01 for output in run_session(*args)]
    )
    assert run_cli("export", detector_run, "--out", tmp_path / "a.onnx") == 2
    assert "differ" in capsys.readouterr().err and not list(tmp_path.iterdir())


@pytest.mark.real_data
def test_documented_example_matches_prediction_on_rotated_face(tmp_path, real_data_directory, monkeypatch):
    run_training(tmp_path, *TINY_DETECTOR, "crop.align=true", "crop.size=96")
    assert run_cli("export", tmp_path, "--out", tmp_path / "a.onnx") == 0
    image = np.array(Image.open(real_data_directory / "data/london/neutral_front/001_03.jpg").rotate(25))
    run_session, crops, namespace = onnxruntime.InferenceSession.run, [], {}
    monkeypatch.setattr(
        onnxruntime.InferenceSession, "run", lambda *args: crops.append(args[2].get("images")) or run_session(*args)
    )
    [face] = forgery.load_detector(tmp_path / "a.onnx")(image).faces
    exec((HOME / "docs/predict.md").read_text().split("```python")[1].split("```")[0], namespace)
    example_score = namespace["score"](tmp_path / "a.onnx", image, face["box"], face["roll"])
    assert example_score == pytest.approx(face["score"], abs=0.01)
    crops = [crop for crop in crops if crop is not None]  # the face detector's calls have no `images` input
    assert abs(face["roll"]) > 15 and np.abs(crops[0].astype(int) - crops[1]).mean() < 1
