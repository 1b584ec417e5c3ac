import json
import os

import pytest
import torch

from forgery.formats import FORMAT_VERSION
from tests.helpers import run_cli
from tests.synthetic_media import create_scene, save_image


class MaliciousPickle:
    """An object that creates `directory` when it is unpickled."""

    def __init__(self, directory):
        self.directory = directory

    def __reduce__(self):
        return os.mkdir, (str(self.directory),)


@pytest.fixture
def image_path(tmp_path, square_faces):
    return save_image(tmp_path / "a.png", create_scene((5, 10, 72)))


@pytest.fixture
def predict_arguments(tmp_path, image_path):
    return image_path, "--out", tmp_path / "out"


def test_predict_rejects_newer_checkpoint_format(tmp_path, detector_run, predict_arguments, capsys):
    checkpoint = torch.load(detector_run / "checkpoints/best.ckpt", weights_only=True)
    checkpoint["forgery"]["format"] = FORMAT_VERSION + 1
    torch.save(checkpoint, tmp_path / "newer.ckpt")
    assert run_cli("predict", tmp_path / "newer.ckpt", *predict_arguments) == 2
    assert f"format version {FORMAT_VERSION + 1}" in capsys.readouterr().err


def test_predict_does_not_unpickle_arbitrary_objects(tmp_path, predict_arguments, capsys):
    torch.save({"forgery": MaliciousPickle(tmp_path / "created")}, tmp_path / "malicious.ckpt")
    assert run_cli("predict", tmp_path / "malicious.ckpt", *predict_arguments) == 2
    assert "not a checkpoint" in capsys.readouterr().err
    assert not (tmp_path / "created").exists()


def test_predict_rejects_truncated_checkpoint(tmp_path, detector_run, predict_arguments, capsys):
    (tmp_path / "half.ckpt").write_bytes((detector_run / "checkpoints/best.ckpt").read_bytes()[:5000])
    assert run_cli("predict", tmp_path / "half.ckpt", *predict_arguments) == 2
    assert "damaged" in capsys.readouterr().err


def test_predict_rejects_generator_checkpoint(generators, predict_arguments, capsys):
    assert run_cli("predict", generators / "abm", *predict_arguments) == 2
    assert "task=abm" in capsys.readouterr().err


def test_predict_rejects_run_directory_as_output(detector_run, image_path):
    assert run_cli("predict", detector_run, image_path, "--out", detector_run, "--overwrite") == 2


def test_exact_flag_matches_default(tmp_path, detector_run, predict_arguments):
    records = []
    for flags in ([], ["--exact", "--overwrite"]):
        assert run_cli("predict", detector_run, *predict_arguments, *flags) == 0
        records.append(json.loads((tmp_path / "out/predictions.jsonl").read_text()))
    assert records[0] == records[1]
