import pytest

import forgery
from forgery.errors import UserError
from tests.helpers import SMALL_JOB, TINY_DETECTOR, run_training


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("+data.peeple=3", "Choices: people"),
        ("data.people=many", "data.people=many"),
        ("+placement.module=nowhere", "Choices: blocks"),
    ],
)
def test_invalid_component_is_rejected_before_data_preparation(tmp_path, monkeypatch, override, message):
    monkeypatch.setenv("FORGERY_CACHE", str(tmp_path / "cache"))
    with pytest.raises(UserError, match=message):
        run_training(tmp_path / "run", *TINY_DETECTOR, override)
    assert not (tmp_path / "cache").exists()


def test_data_root_is_validated_before_backbone_download(tmp_path, monkeypatch):
    monkeypatch.setattr("timm.create_model", lambda *_, **__: pytest.fail("timm.create_model was called"))
    with pytest.raises(forgery.UserError, match="is not a directory"):
        run_training(tmp_path, *SMALL_JOB[1:], "backbone=resnet18", "data=folder", f"data.root={tmp_path}/mistyped")
