"""`forgery publish` and `hf://` URIs, against a mock hub."""

import re
from pathlib import Path

import pandas as pd
import pytest
import torch
from huggingface_hub import ModelCard, constants

import forgery
from forgery.detection.checkpoint import load_detector_checkpoint
from forgery.errors import UserError
from forgery.publishing.upload import LOCAL_PATH_PATTERN
from tests.helpers import (
    SMALL_JOB,
    TRUST_TESTS,
    copy_checkpoint_with_metadata,
    read_metrics,
    read_predictions,
    run_cli,
    run_training,
)
from tests.hub_server import Repository, serve_mock_hub


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with serve_mock_hub() as server:
        monkeypatch.setenv("HF_TOKEN", "hf_test")
        for name, value in {  # huggingface_hub reads its environment variables on import
            "ENDPOINT": server.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_ETAG_TIMEOUT": 10,
        }.items():
            monkeypatch.setattr(constants, name, value)
        yield server


def test_publish_uploads_only_weights_and_card_to_private_repository(hub, detector_run):
    assert run_cli("publish", detector_run, "lab/model") == 0
    repository = hub.repositories["lab/model"]
    assert repository.is_private and repository.files.keys() == {"README.md", "model.safetensors"}


def test_card_has_usage_and_test_auc(hub, detector_run):
    run_cli("publish", detector_run, "lab/model")
    card = ModelCard(hub.repositories["lab/model"].files["README.md"].decode())
    assert card.data.library_name == "forgery" and "forgery predict hf://lab/model " in card.text
    auc = float(re.search(r"sample: AUC ([\d.]+)", card.text)[1])
    assert auc == pytest.approx(read_metrics(detector_run)["test"]["auc"], abs=1e-3)
    assert "not comparable" in card.text


def test_published_files_have_no_local_path_or_file_name(hub, external_run, tmp_path):
    assert run_cli("publish", external_run.path, "lab/model", *TRUST_TESTS) == 0
    content = b"".join(hub.repositories["lab/model"].files.values())
    assert str(tmp_path).encode() not in content and b".png" not in content


def test_hub_model_predicts_like_its_run(external_run, tmp_path):
    run_cli("publish", external_run.path, "lab/model", *TRUST_TESTS)
    for name, run in {"local": external_run.path, "remote": "hf://lab/model"}.items():
        assert run_cli("predict", run, tmp_path / "data/fake/both.png", "--out", tmp_path / name, *TRUST_TESTS) == 0
    assert read_predictions(tmp_path / "remote") == read_predictions(tmp_path / "local")


def test_hub_model_needs_trust_for_external_code(external_run):
    run_cli("publish", external_run.path, "lab/model", *TRUST_TESTS)
    with pytest.raises(UserError, match=r"--trust tests\.detection\.by_colour"):
        forgery.load_detector("hf://lab/model")


def test_hub_model_serves_as_checkpoint(detector_run, tmp_path):
    run_cli("publish", detector_run, "lab/model")
    overrides = ["data.people=40", "stage=test", "checkpoint=hf://lab/model", f"split.file={detector_run}/split.csv"]
    run_training(tmp_path / "test", *SMALL_JOB[4:], *overrides)
    pd.testing.assert_frame_equal(forgery.Run(tmp_path / "test").scores, forgery.Run(detector_run).scores)


def test_revision_selects_earlier_weights(detector_run, tmp_path, capsys):
    run_cli("publish", copy_checkpoint_with_metadata(detector_run, tmp_path, step=1), "lab/model")
    first_uri = capsys.readouterr().out.split()[-1]
    run_cli("publish", copy_checkpoint_with_metadata(detector_run, tmp_path, step=2), "lab/model", "--overwrite")
    assert [load_detector_checkpoint(Path(uri))[0].step for uri in (first_uri, "hf://lab/model")] == [1, 2]


@pytest.mark.parametrize(
    ("uri", "message"), [("hf://lab/absent", "Could not download .* hf://lab/absent"), ("hf://lab", "OWNER/NAME")]
)
def test_invalid_uri_is_rejected(uri, message):
    with pytest.raises(UserError, match=message):
        forgery.load_detector(uri)


def test_dry_run_prints_card_and_sends_nothing(hub, detector_run, capsys):
    assert run_cli("publish", detector_run, "lab/model", "--dry-run") == 0
    assert "## Test results" in capsys.readouterr().out and not hub.posted_paths


@pytest.mark.parametrize(
    ("is_private", "files", "message"), [(False, {}, "--public"), (True, {"README.md": b"mine"}, "--overwrite")]
)
def test_existing_repository_is_left_unchanged(hub, detector_run, capsys, is_private, files, message):
    hub.repositories["lab/model"] = Repository(is_private, {"0" * 40: files})
    assert run_cli("publish", detector_run, "lab/model") == 2
    assert message in capsys.readouterr().err and hub.repositories["lab/model"].files == files


def test_public_option_creates_public_repository(hub, detector_run):
    assert run_cli("publish", detector_run, "lab/model", "--public") == 0
    assert not hub.repositories["lab/model"].is_private


def test_rejected_token_is_reported(hub, detector_run, capsys):
    hub.rejects_writes = True
    assert run_cli("publish", detector_run, "lab/model") == 2
    assert "hf auth login" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"training_datasets": ["/home/me/faces"]}, "training_datasets contains the local path /home/me/faces"),
        ({"embedded_files": {"embedded:0/me.JPG": torch.zeros(1, dtype=torch.uint8)}}, "me.JPG, which may show a face"),
    ],
)
def test_private_metadata_is_never_sent(hub, detector_run, tmp_path, capsys, changes, message):
    assert run_cli("publish", copy_checkpoint_with_metadata(detector_run, tmp_path, **changes), "lab/model") == 2
    assert message in capsys.readouterr().err and not hub.posted_paths


@pytest.mark.parametrize("text", ["/data", "from /mnt/a", "x=~/a", r"C:\Users\a", r"\\host\a", "file:///a", "dir:/a"])
def test_local_path_is_detected(text):
    assert LOCAL_PATH_PATTERN.search(text)


@pytest.mark.parametrize("text", ["hf://a/b", "https://example.org/a", "real/fake", "a / b", "embedded:0f/w.pt"])
def test_other_slashes_are_not_local_paths(text):
    assert not LOCAL_PATH_PATTERN.search(text)
