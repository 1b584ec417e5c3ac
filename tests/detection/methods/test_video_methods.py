"""End-to-end tests of models that take clips."""

import json

import numpy as np
import pytest
import torch

import forgery
from forgery import HOME
from forgery.config.compose import to_settings
from forgery.engine.detector import build_initial_network
from tests.detection.by_colour import tint_faces
from tests.helpers import SMALL_JOB, compose_config, load_weights, run_cli, run_training
from tests.synthetic_media import create_scene, save_image, save_video
from tests.training.interruption import interrupt_after_first_checkpoint

TINY_CLIP_MODEL = ["backbone=custom", "input.frames=4", "input.stride=1", "augment=flip", "crop.size=32"]
TINY_CLIP_MODEL += ["train.lr=2e-3", "backbone.windows=null", "detector.real=4", "detector.fake=4"]


@pytest.fixture
def video_overrides(tmp_path, square_faces):
    """Return overrides for a dataset where only fakes change colour between frames, so single frames are ambiguous."""
    for index in range(40):
        is_red = np.arange(16) % 2 if index % 2 else [index // 2 % 2] * 16
        frames = [tint_faces(create_scene((20, 10, 72), seed=index), red=60 * red, green=-40 * red) for red in is_red]
        save_video(tmp_path / f"videos/{('real', 'fake')[index % 2]}/{index}.mp4", frames)
    return [*SMALL_JOB[1:], "data=folder", f"data.root={tmp_path}/videos", "frames=8"]


@pytest.mark.parametrize("method", ["temporal", "tall"])
def test_video_method_satisfies_model_contract(method):
    settings = to_settings(compose_config(*TINY_CLIP_MODEL, f"+method={method}"))
    forgery.check_model(lambda: build_initial_network(settings)[0], 32, frames=4)


@pytest.mark.parametrize("method", ["temporal", "tall"])
def test_video_method_learns_temporal_signal_end_to_end(tmp_path, video_overrides, method):
    overrides = [*video_overrides, *TINY_CLIP_MODEL, f"+method={method}", "train.steps=150", "train.val_every=150"]
    assert run_training(tmp_path / "run", *overrides)["test"]["video_auc"] == 1
    assert run_cli("export", tmp_path / "run", "--out", tmp_path / "a.onnx") == 0
    expected, actual = (
        forgery.load_detector(tmp_path / name)(tmp_path / "videos/fake/1.mp4") for name in ("run", "a.onnx")
    )
    assert actual.score == pytest.approx(expected.score, abs=1e-3)


def test_clip_and_frame_models_are_compared_by_video_auc(tmp_path, video_overrides):
    run_training(tmp_path / "frame", *video_overrides, "backbone=custom")
    run_training(tmp_path / "clip", *video_overrides, "+method=temporal", "backbone=custom", "input.frames=4")
    assert run_cli("compare", tmp_path / "frame", tmp_path / "clip", "--out", tmp_path / "out") == 0
    comparison = json.loads((tmp_path / "out/comparison.json").read_text())
    expected = [
        {"videos: Video": forgery.Run(tmp_path / name).metrics["test"]["video_auc"]} for name in ("frame", "clip")
    ]
    assert [method["auc"] for method in comparison["methods"]] == expected


@pytest.fixture
def train_example(video_overrides, monkeypatch):
    """Return a function that trains examples/clip_model into a given directory."""
    monkeypatch.syspath_prepend(example := HOME / "examples/clip_model")
    overrides = [*video_overrides, "+experiment=lip_motion", "self_blend.share=0.3", "augment=light"]
    return lambda directory: forgery.train(overrides, directory, example / "conf")


def test_clip_model_example_resumes_to_same_weights(tmp_path, train_example):
    expected = load_weights(train_example(tmp_path / "run").path)
    with interrupt_after_first_checkpoint():
        train_example(tmp_path / "interrupted")
    run_training(tmp_path / "interrupted", f"resume={tmp_path}/interrupted", "trust=[clip_model]")
    torch.testing.assert_close(load_weights(tmp_path / "interrupted"), expected, rtol=0, atol=0)


def test_clip_model_example_predictions_match_test_scores(tmp_path, train_example):
    run = train_example(tmp_path / "run")
    test_row = run.scores.iloc[0]
    video_path = tmp_path / "videos" / test_row["name"]
    image_path = save_image(tmp_path / "a.png", create_scene((20, 10, 72)))
    assert run_cli("export", run.path, "--out", tmp_path / "a.onnx", "--trust", "clip_model") == 0
    for model in (run.path, tmp_path / "a.onnx"):
        options = "--out", tmp_path / "out", "--overwrite", "--frames", 8, "--overlay-video", "--trust", "clip_model"
        assert run_cli("predict", model, video_path, image_path, *options) == 1
        video_record, image_record = map(json.loads, (tmp_path / "out/predictions.jsonl").read_text().splitlines())
        assert video_record["faces"][0]["frame"] == test_row.frame
        assert video_record["faces"][0]["score"] == pytest.approx(test_row.score, abs=1e-3)
        assert image_record["status"] == "not_a_video" and "clips of 4" in image_record["reason"]
