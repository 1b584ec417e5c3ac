"""End-to-end tests of the published single-image methods."""

import numpy as np
import pytest

import forgery
from forgery.config.compose import to_settings
from forgery.engine.detector import build_initial_network
from tests.helpers import SMALL_JOB, compose_config, run_cli
from tests.synthetic_media import create_scene

PUBLISHED_BACKBONES = {
    "xception": "legacy_xception",
    "ffd": "legacy_xception",
    "sbi": "tf_efficientnet_b4.ap_in1k",
    "spsl": "legacy_xception",
    **dict.fromkeys(["gend", "effort", "lora"], "vit_large_patch14_clip_quickgelu_224.openai"),
}


def build_overrides(method):
    tiny_backbone = "test_vit" if "vit" in PUBLISHED_BACKBONES[method] else "test_resnet"
    return [
        f"+method={method}",
        *SMALL_JOB,
        f"backbone.model={tiny_backbone}",
        "backbone.weights=random",
        "backbone.dropout=null",  # the published rates are for networks a hundred times as large
        "backbone.drop_path=null",
        "+placement.module=layer2" if method == "ffd" else "detector.real=8",
        "detector.fake=8",
    ]


@pytest.fixture(scope="module", params=PUBLISHED_BACKBONES)
def trained_run(request, tmp_path_factory):
    training = ["train.steps=120", "train.val_every=120", "train.lr=0.01", "augment=flip"]
    return forgery.train([*build_overrides(request.param), *training], tmp_path_factory.mktemp(request.param))


@pytest.mark.parametrize(("method", "expected"), PUBLISHED_BACKBONES.items())
def test_method_uses_published_backbone(method, expected):
    assert to_settings(compose_config(f"+method={method}")).backbone.model == expected


@pytest.mark.parametrize("method", PUBLISHED_BACKBONES)
def test_method_satisfies_model_contract(method):
    settings = to_settings(compose_config(*build_overrides(method)))
    forgery.check_model(lambda: build_initial_network(settings)[0], 48)


def test_training_reduces_classifier_loss(trained_run):
    losses = [entry["train/classifier"] for entry in trained_run.metrics["history"] if "train/classifier" in entry]
    assert np.mean(losses[-3:]) < np.mean(losses[:3]) - 0.01


def test_exported_score_matches_checkpoint(trained_run, tmp_path, square_faces):
    assert run_cli("export", trained_run.path, "--out", tmp_path / "a.onnx") == 0
    image = create_scene((5, 10, 72))
    expected = forgery.load_detector(trained_run)(image).score
    assert forgery.load_detector(tmp_path / "a.onnx")(image).score == pytest.approx(expected, abs=1e-3)
