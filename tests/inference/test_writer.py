import os
import shutil

import torch

from forgery.detection.checkpoint import load_detector_checkpoint, save_detector_checkpoint
from forgery.inference import batch
from tests.helpers import TRUST_TESTS, read_predictions, run_cli


def test_resumed_prediction_identifies_model_and_files_by_content(
    calibrated_checkpoint, external_run, tmp_path, monkeypatch, capsys
):
    def run_until_interrupt():
        with monkeypatch.context() as patch:
            patch.setattr(batch, "write_prediction_report", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
            assert run_cli("predict", checkpoint, *arguments, "--overwrite") == 130

    checkpoint, path = shutil.copy(calibrated_checkpoint, tmp_path / "model.ckpt"), tmp_path / "data/real/0.png"
    arguments = tmp_path / "data/real", "--out", tmp_path / "out", *TRUST_TESTS
    run_until_interrupt()
    original_stat = path.stat()
    shutil.copy(tmp_path / "data/fake/20.png", path)
    os.utime(path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    run_cli("predict", checkpoint, *arguments)
    assert [
        prediction["verdict"] for prediction in read_predictions(tmp_path / "out") if prediction["path"] == str(path)
    ] == ["fake"]

    run_until_interrupt()
    assert (
        run_cli("predict", checkpoint, tmp_path / "data/fake", *arguments[1:]) == 2
        and "other files" in capsys.readouterr().err
    )
    metadata, weights = load_detector_checkpoint(checkpoint, ["tests"])
    save_detector_checkpoint(metadata, weights | {"layer.bias": torch.tensor([9.0])}, checkpoint)
    assert run_cli("predict", checkpoint, *arguments) == 2 and "another model" in capsys.readouterr().err
    run_cli("predict", checkpoint, *arguments, "--overwrite")
    assert {prediction["verdict"] for prediction in read_predictions(tmp_path / "out")} == {"fake", None}
