"""Inheritance of a run's datasets by `stage=test`."""

import pytest
import torch

from forgery.checkpoints.metadata import Provenance
from forgery.config.compose import to_settings
from forgery.detection.calibration import Calibration
from forgery.detection.checkpoint import DetectorMetadata, save_detector_checkpoint
from forgery.engine.job import build_settings
from forgery.errors import UserError
from forgery.runs.directory import RunDirectory
from tests.helpers import PRECROPPED_CONFIG, compose_config

FFPP_OVERRIDES = ["data=ffpp", "data.root=/ffpp", "frames=5", "+data@test.other=celebdf", "test.other.root=/celebdf"]


def create_run(path, *overrides):
    """Write the config for `overrides` and a checkpoint without weights to `path`, and return the settings."""
    settings = to_settings(compose_config(*overrides))
    RunDirectory(path).initialise_run(settings.model_dump())
    metadata = DetectorMetadata(
        model=settings.model,
        score="softmax",
        crop=PRECROPPED_CONFIG,
        about=Provenance(model="", budget="", trained_on=""),
        seen=torch.zeros(0),
        seen_pictures=torch.zeros(0, 32),
        calibration=Calibration(),
    )
    save_detector_checkpoint(metadata, {}, path / "checkpoints/best.ckpt")
    return settings


def build_test_settings(checkpoint, *overrides):
    overrides = ["stage=test", f"checkpoint={checkpoint}", *overrides]
    return build_settings(compose_config(*overrides), overrides)


@pytest.mark.parametrize("suffix", ["", "checkpoints/best.ckpt"])
def test_datasets_and_frames_come_from_run(tmp_path, suffix):
    expected = create_run(tmp_path, *FFPP_OVERRIDES)
    settings = build_test_settings(tmp_path / suffix)
    assert (settings.data, settings.test, settings.frames) == (expected.data, expected.test, 5)


def test_frames_override_applies_to_inherited_dataset(tmp_path):
    create_run(tmp_path, *FFPP_OVERRIDES)
    settings = build_test_settings(tmp_path, "frames=2")
    assert (settings.frames, settings.data["extracted_frames"]) == (2, 2)


def test_data_override_disables_inheritance(tmp_path):
    create_run(tmp_path, *FFPP_OVERRIDES)
    settings = build_test_settings(tmp_path, "data=sample")
    assert (settings.data["people"], settings.test, settings.frames) == (120, {}, 32)


def test_external_reader_requires_trust(tmp_path):
    create_run(tmp_path, "data._target_=my_readers.read")
    with pytest.raises(UserError, match=r"trust=\[my_readers\]"):
        build_test_settings(tmp_path)
    assert build_test_settings(tmp_path, "trust=[my_readers]").data["_target_"] == "my_readers.read"


def test_checkpoint_outside_checkpoint_directory_requires_data(tmp_path):
    create_run(tmp_path)
    (tmp_path / "checkpoints").rename(tmp_path / "exports")
    with pytest.raises(UserError, match="has no data config"):
        build_test_settings(tmp_path / "exports/best.ckpt")
