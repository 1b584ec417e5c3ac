import io
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import forgery
from tests.helpers import TINY_DETECTOR, read_metrics, run_cli, run_training


@pytest.fixture(scope="module")
def archived_run(tmp_path_factory):
    """Return an offline run that is no longer at the path at which it was trained."""
    directory = tmp_path_factory.mktemp("upload")
    run_training(directory / "original", *TINY_DETECTOR, "logger=wandb")
    return (directory / "original").rename(directory / "moved")


@pytest.fixture
def run(archived_run, tmp_path, monkeypatch, wandb_server):
    for name in ("HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    return shutil.copytree(archived_run, tmp_path / "run", symlinks=True)


def list_files_in_home(tmp_path):
    return [path for path in (tmp_path / "home").rglob("*") if path.is_file()]


def test_moved_run_uploads_curves_and_sortable_image_table(run, wandb_server, tmp_path):
    assert run_cli("upload", run) == 0
    assert list(wandb_server.runs) == [("forgery", json.loads((run / "run.json").read_text())["id"])]
    assert {"val/auc", "roc_table", "examples"} <= {key for row in wandb_server.history for key in row}
    table = json.loads(wandb_server.files["artifact/examples.table.json"])
    faces = pd.DataFrame(table["data"], columns=table["columns"])
    expected = faces.merge(pd.read_csv(run / "scores.csv"), left_on=["dataset", "file"], right_on=["dataset", "name"])
    assert expected.score_x.tolist() == pytest.approx(expected.score_y.tolist()) and len(expected) == len(faces)
    assert ((expected.label_x == "fake") == (expected["fake type"] == expected.kind)).all()
    images = [(run / image["file"]).read_bytes() for image in read_metrics(run)["galleries"][0]["pictures"]]
    assert [wandb_server.files[f"artifact/{picture['path']}"] for picture in faces.picture] == images
    assert not list_files_in_home(tmp_path)


def test_image_table_has_predicted_and_true_mask_layers(run, wandb_server):
    assert run_cli("upload", run) == 0
    table = json.loads(wandb_server.files["artifact/examples.table.json"])
    face = pd.DataFrame(table["data"], columns=table["columns"]).query("`fake type` == 'identity_swap'").iloc[0]
    layers = {
        name: np.array(Image.open(io.BytesIO(wandb_server.files[f"artifact/{layer['path']}"])))
        for name, layer in face.maps["masks"].items()
    }
    scored_run = forgery.Run(run)
    _, expected_mask = scored_run.faces()[scored_run.scores.name.tolist().index(face.file)]
    assert np.array_equal(layers["true"] > 0, expected_mask > 25.5) and 0 < layers["true"].mean() < 2
    assert layers["predicted"].shape == expected_mask.shape


def test_each_validation_uploads_same_faces(run, wandb_server):
    assert run_cli("upload", run) == 0
    rows = [row for row in wandb_server.history if "val/faces" in row]
    assert [row["trainer/global_step"] for row in rows] == [2, 4]
    first, second = ([wandb_server.files[name] for name in row["val/faces"]["filenames"]] for row in rows)
    assert first == second and len(set(first)) == 8
    assert all("predicted" in masks for masks in rows[0]["val/faces"]["all_masks"])


def test_upload_omits_images_and_file_names_if_disabled(wandb_server, tmp_path):
    run_training(tmp_path, *TINY_DETECTOR, "logger=wandb", "logger.images=false")
    assert run_cli("upload", tmp_path) == 0
    uploaded = repr([wandb_server.files, wandb_server.history, wandb_server.runs])
    assert "artifact/test_metrics.table.json" in wandb_server.files and not re.search(r"examples|\.jpg|\.png", uploaded)


def test_run_is_uploaded_once_per_project(run, wandb_server):
    row_counts = []
    for options in ([], ["--project", "forgery"], ["--project", "other"]):
        assert run_cli("upload", run, *options) == 0
        row_counts.append(len(wandb_server.history))
    assert row_counts[0] == row_counts[1] == row_counts[2] / 2
    assert [project for project, _ in wandb_server.runs] == ["forgery", "other"]


@pytest.mark.parametrize("operation", ["UpsertBucket", "CreateArtifact"])
def test_failed_upload_exits_non_zero(run, wandb_server, operation):
    wandb_server.rejected_operation = operation
    assert run_cli("upload", run) == 2
    assert not list(run.glob("wandb/uploaded-*"))


def test_online_run_keeps_images_out_of_home(run, wandb_server, tmp_path):
    run_training(tmp_path / "online", *TINY_DETECTOR, "logger=wandb_online")
    assert "artifact/examples.table.json" in wandb_server.files
    assert not list_files_in_home(tmp_path)
