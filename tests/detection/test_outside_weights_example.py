import shutil

import pytest
import torch
from torchvision.models import resnet18

import forgery
from forgery import HOME
from tests.helpers import load_weights, run_cli


@pytest.mark.real_data
def test_outside_weights_example_runs_end_to_end(tmp_path, real_data_directory, monkeypatch):
    monkeypatch.syspath_prepend(example := HOME / "examples/outside_weights")
    monkeypatch.chdir(tmp_path)
    torch.save(expected_weights := resnet18(num_classes=1).state_dict(), "theirs.pth")
    for index, path in enumerate(sorted((real_data_directory / "data/london/neutral_front").glob("*.jpg"))[:12]):
        (class_directory := tmp_path / "data" / ("real", "fake")[index % 3 == 0]).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, class_directory)
    options = ["+experiment=theirs", "model.weights=theirs.pth", "data=folder", "data.root=data", "logger=none"]
    run = forgery.train(options, "run", example / "conf")
    torch.testing.assert_close(
        {name.split(".", 2)[2]: tensor for name, tensor in load_weights(run.path, "best").items()}, expected_weights
    )
    monkeypatch.chdir(tmp_path / "data")
    trust = "--trust", "outside_weights"
    assert run_cli("calibrate", run.path, "real", "--false-alarm-rate", 0.2, "--out", "../mine", *trust) == 0
    result = forgery.load_detector("../mine", trust="outside_weights")(run.scores.name[0])
    assert result.score == pytest.approx(run.scores.score[0], abs=1e-4)
    forgery.check_model(
        lambda: __import__("outside_weights").Theirs("../theirs.pth").requires_grad_(False), 112, frozen=True
    )
