from unittest import mock

import httpx2
import pytest
import timm
import torch

from forgery.detection.backbones import BackboneConfig, build_backbone
from forgery.errors import UserError


@pytest.fixture(scope="module")
def resnet_weights():
    return timm.create_model("resnet18").state_dict()


def test_weights_load_from_file(tmp_path, resnet_weights):
    torch.save(resnet_weights, tmp_path / "w.pth")
    backbone = build_backbone(BackboneConfig("resnet18.a1_in1k", str(tmp_path / "w.pth")), 32)
    assert torch.equal(backbone.conv1.weight, resnet_weights["conv1.weight"])


@pytest.mark.parametrize("mismatch", ["prefixed", "truncated"])
def test_mismatched_weights_file_is_rejected(tmp_path, resnet_weights, mismatch):
    contents = {
        "prefixed": {"state_dict": {f"network.{key}": tensor for key, tensor in resnet_weights.items()}},
        "truncated": dict(list(resnet_weights.items())[:60]),
    }
    torch.save(contents[mismatch], tmp_path / "w.pth")
    with pytest.raises(UserError, match=r"does not hold resnet18.*init_from"):
        build_backbone(BackboneConfig("resnet18", str(tmp_path / "w.pth")), 32)


@pytest.mark.parametrize("error_type", [ConnectionError, httpx2.RemoteProtocolError])
def test_failed_download_suggests_random_weights(monkeypatch, error_type):
    monkeypatch.setattr(
        "timm.models._builder.load_state_dict_from_hf", mock.Mock(side_effect=error_type("interrupted"))
    )
    with pytest.raises(UserError, match=r"backbone\.weights=random"):
        build_backbone(BackboneConfig("resnet18.a1_in1k", "pretrained"), 32)


def test_hub_prefixed_model_name_is_rejected():
    with pytest.raises(UserError, match="no model named"):
        build_backbone(BackboneConfig("hf-hub:someone/else"), 32)
