from types import SimpleNamespace

import pytest
import timm
import torch

from forgery.detection.checkpoint import load_detector_checkpoint, load_network
from forgery.errors import UserError
from tests.helpers import SMALL_JOB, TRUST_TESTS, run_cli, run_training
from tests.synthetic_media import create_texture


def mock_hub_weights(monkeypatch, state_dict):
    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", lambda *_, **__: dict(state_dict))


@pytest.fixture(scope="module")
def compact_export(tmp_path_factory):
    """Return an adapter run, its compact checkpoint, and the backbone weights that the mocked hub served."""
    directory, hub_weights = tmp_path_factory.mktemp("compact"), timm.create_model("test_vit").state_dict()
    overrides = ["backbone=timm", "backbone.model=test_vit", "backbone.tune=adapters", "+placement.module=blocks.2"]
    with pytest.MonkeyPatch.context() as monkeypatch:
        mock_hub_weights(monkeypatch, hub_weights)
        run_training(directory / "run", *SMALL_JOB, *overrides)
        assert run_cli("export", directory / "run", "--out", directory / "compact.ckpt") == 0
    return SimpleNamespace(run=directory / "run", path=directory / "compact.ckpt", hub_weights=hub_weights)


def test_compact_checkpoint_is_smaller_than_full_checkpoint(compact_export):
    assert compact_export.path.stat().st_size < (compact_export.run / "checkpoints/best.ckpt").stat().st_size / 5


def test_compact_checkpoint_reproduces_outputs(compact_export, monkeypatch):
    mock_hub_weights(monkeypatch, compact_export.hub_weights)
    images = torch.from_numpy(create_texture(0, (48, 48))[None])
    actual, expected = (load_network(path)[1](images)[:2] for path in (compact_export.path, compact_export.run))
    torch.testing.assert_close(actual, expected)


def test_run_initialised_from_compact_checkpoint_stores_all_weights(compact_export, tmp_path, monkeypatch):
    mock_hub_weights(monkeypatch, compact_export.hub_weights)
    run_training(tmp_path, *SMALL_JOB, f"init_from={compact_export.path}")
    assert load_detector_checkpoint(tmp_path)[1].keys() == load_network(compact_export.run)[1].state_dict().keys()


def test_adapter_checkpoint_rejects_full_fine_tuning(compact_export, tmp_path, monkeypatch):
    mock_hub_weights(monkeypatch, compact_export.hub_weights)
    with pytest.raises(UserError, match="With adapters"):
        run_training(tmp_path, *SMALL_JOB, f"init_from={compact_export.path}", "backbone.tune=all")


def test_compact_checkpoint_rejects_changed_backbone(compact_export, monkeypatch):
    weights, key = compact_export.hub_weights, "blocks.1.mlp.fc1.weight"
    mock_hub_weights(monkeypatch, {**weights, key: weights[key] + 1e-3})
    with pytest.raises(UserError, match="checksum differs"):
        load_network(compact_export.path)


def test_export_of_external_model_needs_no_local_file(external_run, tmp_path):
    exported_path, images = tmp_path / "exported.ckpt", torch.from_numpy(create_texture(0, (48, 48))[None])
    expected = load_network(external_run.path, ["tests"])[1](images).logits
    assert run_cli("export", external_run.path, "--out", exported_path, *TRUST_TESTS) == 0
    (tmp_path / "weights.pt").unlink()
    assert str(tmp_path).encode() not in exported_path.read_bytes()
    torch.testing.assert_close(load_network(exported_path, ["tests"])[1](images).logits, expected)
    with pytest.raises(UserError, match=r"missing.*weights\.pt"):
        load_network(external_run.path, ["tests"])
