import pytest

from forgery.errors import UserError
from forgery.runs.directory import RunDirectory
from tests.helpers import TINY_DETECTOR, run_cli, run_training, save_tinted_faces


def test_finished_run_is_not_overwritten(detector_run):
    expected = (detector_run / "config.yaml").read_text()
    with pytest.raises(UserError, match="finished run"):
        run_training(detector_run, *TINY_DETECTOR)
    assert (detector_run / "config.yaml").read_text() == expected


@pytest.mark.parametrize("name", ["report.html", "scores.csv"])
def test_unrelated_files_are_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(UserError, match="which no run wrote"):
        run_training(tmp_path, *TINY_DETECTOR)
    assert (tmp_path / name).read_text() == "mine"


def test_calibrated_run_without_test_results_suggests_test_stage(tmp_path, detector_run, square_faces, capsys):
    reals = save_tinted_faces(tmp_path / "reals", range(6))
    assert run_cli("calibrate", detector_run, *sorted(reals.iterdir()), "--out", tmp_path / "calibrated") == 0
    assert run_cli("compare", detector_run, tmp_path / "calibrated", "--out", tmp_path / "out") == 2
    assert "stage=test" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["", "checkpoints/best.ckpt", "checkpoints/last.ckpt"])
def test_run_is_resolved_from_its_directory_or_checkpoint_path(tmp_path, name):
    RunDirectory(tmp_path / "run.ckpt").initialise_run({})
    assert RunDirectory.from_path(tmp_path / "run.ckpt" / name).path == tmp_path / "run.ckpt"


@pytest.mark.parametrize("name", ["exports/other.ckpt", "exports/best.ckpt", "checkpoints/other.ckpt", "best.ckpt"])
def test_other_checkpoint_is_not_taken_for_run(tmp_path, name):
    RunDirectory(tmp_path).initialise_run({})
    with pytest.raises(UserError, match=f"stage=test checkpoint=.*{name}"):
        RunDirectory.from_path(tmp_path / name)
