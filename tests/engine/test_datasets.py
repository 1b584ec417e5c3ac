"""Separation of test data from training data across fine-tuning, resuming and test-only datasets."""

import shutil

import pandas as pd
import pytest
import torch
import yaml

import forgery
from forgery.detection.datamodule import DetectorDataModule
from forgery.errors import UserError
from forgery.media.images import read_image
from tests.helpers import SMALL_JOB, TINY_DETECTOR, load_weights, run_training, save_textures
from tests.synthetic_media import create_scene, create_texture, save_image

DIRECTORY_OVERRIDES = [*TINY_DETECTOR[1:], "data=folder"]


@pytest.fixture
def texture_overrides(tmp_path):
    return save_textures(tmp_path / "data", 40)


def read_test_names(run):
    return set(forgery.Run(run).scores.name)


def test_fine_tuning_inherits_model_and_training_fingerprints(tmp_path, texture_overrides):
    run_training(tmp_path / "parent", *texture_overrides, "attention=pca", "split.test=0.5")
    data_overrides = [override for override in texture_overrides if not override.startswith(("backbone", "crop"))]
    metrics = run_training(
        tmp_path / "child",
        *data_overrides,
        f"init_from={tmp_path}/parent",
        "train.lr=1e-12",
        "split.seed=1",
        "split.test=0.6",
    )
    name = "network.backbone.merge.block.0.weight"
    torch.testing.assert_close(load_weights(tmp_path / "child")[name], load_weights(tmp_path / "parent", "best")[name])
    assert read_test_names(tmp_path / "child") < read_test_names(tmp_path / "parent")
    assert metrics["about"]["started from"] == "the run parent"

    run_training(tmp_path / "grandchild", *SMALL_JOB, f"init_from={tmp_path}/child")
    run_training(tmp_path / "test", *data_overrides, "stage=test", f"checkpoint={tmp_path}/grandchild")
    assert read_test_names(tmp_path / "test") == read_test_names(tmp_path / "child")
    for run in ("child", "test"):
        config = yaml.safe_load((tmp_path / run / "config.yaml").read_text())
        assert (config["backbone"]["name"], config["attention"]["name"], config["crop"]["size"]) == (
            "custom",
            "pca",
            48,
        )


def test_reencoded_training_images_are_excluded_from_test(tmp_path, texture_overrides):
    run_training(tmp_path / "run", *texture_overrides)
    for path in (tmp_path / "data").glob("*/*.png"):
        save_image(tmp_path / "again" / path.parent.name / f"copy{path.stem}.jpg", read_image(path), quality=85)
    run_training(
        tmp_path / "test", *texture_overrides, f"data.root={tmp_path}/again", "stage=test", f"checkpoint={tmp_path}/run"
    )
    assert {
        name.replace("copy", "").replace("jpg", "png") for name in read_test_names(tmp_path / "test")
    } == read_test_names(tmp_path / "run")


def test_resumed_run_keeps_split_after_files_are_renamed(tmp_path, texture_overrides):
    run_training(run := tmp_path / "run", *texture_overrides)
    expected = forgery.Run(run).scores.logit.tolist()
    for path in list((tmp_path / "data").glob("*/*.png")):
        path.rename(path.with_stem(f"{99 - int(path.stem)}x"))
    (run / "metrics.json").unlink()
    run_training(run, f"resume={run}")
    assert forgery.Run(run).scores.logit.tolist() == expected


def test_resumed_run_rejects_changed_data(tmp_path, texture_overrides):
    run_training(run := tmp_path / "run", *texture_overrides)
    (run / "metrics.json").unlink()
    save_image(tmp_path / "data/real/0.png", create_texture(100))
    with pytest.raises(UserError, match="1 face removed or modified, and 1 added"):
        run_training(run, f"resume={run}")


def test_evaluation_blends_are_independent_of_training_settings(tmp_path, square_faces):
    for index in range(20):
        save_image(tmp_path / f"data/real/{index}.png", create_scene((20 + index, 10, 40 + index), seed=index))
    overrides = [*DIRECTORY_OVERRIDES, f"data.root={tmp_path}/data", "self_blend.share=1"]
    run_training(tmp_path / "a", *overrides, "self_blend.splices=1")
    run_training(
        tmp_path / "b", *overrides, "self_blend.parts=0", "pseudo_fakes=video", "stage=test", f"checkpoint={tmp_path}/a"
    )
    pd.testing.assert_frame_equal(*(forgery.Run(tmp_path / run).scores for run in "ab"))


def test_training_identities_are_excluded_from_test_only_dataset(tmp_path, square_faces, monkeypatch):
    """The seed is the identity. Three identities overlap: by an identical file, a re-encoded copy and another image."""
    for index in range(60):
        save_image(
            tmp_path / f"own/{('real', 'fake')[index % 2]}/{index // 2}.png", create_scene((20, 10, 50), seed=index)
        )
    for index in range(8):
        save_image(
            tmp_path / f"held/{('real', 'fake')[index % 2]}/h{index}.png", create_scene((20, 10, 50), seed=100 + index)
        )
    shutil.copy(tmp_path / "own/real/4.png", tmp_path / "held/real/file.png")
    save_image(tmp_path / "held/fake/copy.jpg", create_scene((20, 10, 50), seed=5), quality=90)
    save_image(tmp_path / "held/real/view.png", create_scene((90, 40, 50), seed=6))
    data_modules = []
    monkeypatch.setattr(
        "forgery.engine.detector.DetectorDataModule",
        lambda *args: data_modules.append(DetectorDataModule(*args)) or data_modules[0],
    )
    overrides = ["+data@test.held=folder", f"test.held.root={tmp_path}/held", "split.test=0.01", "self_blend.share=0.5"]
    metrics = run_training(tmp_path / "run", *DIRECTORY_OVERRIDES, f"data.root={tmp_path}/own", *overrides)
    fitted_rows = pd.concat([data_modules[0].training.manifest, data_modules[0].validation.manifest])
    assert set(fitted_rows.dataset) == {"own"} and {"2", "3", "4"} <= set(fitted_rows.person)
    assert [metrics["test"]["by_dataset"]["held"][key] for key in ("n_real", "n_fake")] == [4, 4]
