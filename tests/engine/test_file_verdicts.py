import pandas as pd

from tests.helpers import SMALL_JOB, TRUST_TESTS, read_predictions, run_cli, run_training


def test_file_verdicts_match_predict_command(calibrated_checkpoint, tmp_path):
    overrides = "data=folder", f"data.root={tmp_path}/data", "trust=[tests]"
    verdict_counts = run_training(
        tmp_path / "test", *SMALL_JOB[1:], *overrides, "stage=test", f"checkpoint={calibrated_checkpoint}"
    )["test"]["by_dataset"]["data"]["files"]
    run_cli("predict", calibrated_checkpoint, tmp_path / "data", "--out", tmp_path / "out", *TRUST_TESTS)
    verdicts = pd.read_csv(tmp_path / "test/verdicts.csv", keep_default_na=False).set_index("name").verdict.to_dict()
    assert verdicts == {
        record["path"].removeprefix(f"{tmp_path}/data/"): record["verdict"] or ""
        for record in read_predictions(tmp_path / "out")
    }
    assert verdicts["fake/both.png"] == "fake"  # decided by the smaller face, which is not among the test crops
    assert (
        verdict_counts["n_fake_called_fake"],
        verdict_counts["n_real_called_real"],
        verdict_counts["n_real_without_verdict"],
    ) == (13, 12, 1)
