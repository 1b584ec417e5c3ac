import pytest
import torch
from safetensors.torch import load_file, save_file

from forgery.detection.checkpoint import load_detector_checkpoint, save_detector_checkpoint
from forgery.detection.model_path import PRETRAINED_PATH
from forgery.errors import UserError
from tests.helpers import load_weights, run_cli


def to_plain_values(value):
    if isinstance(value, dict):
        return {key: to_plain_values(element) for key, element in value.items()}
    if isinstance(value, list | tuple):
        return list(map(to_plain_values, value))
    return (value.dtype, value.shape, value.numpy().tobytes()) if isinstance(value, torch.Tensor) else value


def test_round_trip_keeps_metadata_and_weights(tmp_path):
    metadata, weights = load_detector_checkpoint(PRETRAINED_PATH)
    save_detector_checkpoint(metadata, weights, tmp_path / "a.safetensors")
    loaded_metadata, loaded_weights = load_detector_checkpoint(tmp_path / "a.safetensors")
    assert to_plain_values(loaded_metadata.model_dump()) == to_plain_values(metadata.model_dump())
    assert to_plain_values(loaded_weights) == to_plain_values(weights)


def test_exported_file_opens_with_safetensors_alone(detector_run, tmp_path):
    assert run_cli("export", detector_run, "--out", tmp_path / "a.safetensors") == 0
    tensors = load_file(tmp_path / "a.safetensors")
    assert all(torch.equal(tensors[name], tensor) for name, tensor in load_weights(detector_run, "best").items())


@pytest.mark.parametrize("byte_count", [None, 20])
def test_foreign_or_truncated_file_is_rejected(tmp_path, byte_count):
    save_file({"weight": torch.zeros(2)}, path := tmp_path / "a.safetensors")
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(UserError, match="not a checkpoint of forgery"):
        load_detector_checkpoint(path)


def test_config_with_integer_keys_is_rejected(detector_run, tmp_path):
    metadata, weights = load_detector_checkpoint(detector_run)
    metadata = metadata.model_copy(update={"model": metadata.model | {"widths": {1: 8}}})
    with pytest.raises(UserError, match=r"model\.widths"):
        save_detector_checkpoint(metadata, weights, tmp_path / "a.safetensors")
