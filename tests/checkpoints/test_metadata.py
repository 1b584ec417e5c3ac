from tests.helpers import run_cli, save_tinted_faces


def test_onnx_file_is_rejected_as_checkpoint(tmp_path, square_faces, capsys):
    reals = save_tinted_faces(tmp_path / "reals", range(6))
    (tmp_path / "a.onnx").touch()
    assert run_cli("calibrate", tmp_path / "a.onnx", *reals.iterdir(), "--out", tmp_path / "calibrated") == 2
    assert "can only predict" in capsys.readouterr().err
