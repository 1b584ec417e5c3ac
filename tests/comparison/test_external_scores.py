import json
import shutil

from tests.helpers import TRUST_TESTS, run_cli


def test_prediction_file_is_compared_with_run(external_run, tmp_path):
    shutil.copytree(tmp_path / "data", tmp_path / "moved")
    run_cli("predict", external_run.path, tmp_path / "moved", "--out", tmp_path / "out", *TRUST_TESTS)
    assert (
        run_cli("compare", external_run.path, tmp_path / "out/predictions.jsonl", "--out", tmp_path / "comparison") == 0
    )
    comparison = json.loads((tmp_path / "comparison/comparison.json").read_text())
    assert (
        comparison["faces"] == 25
        and comparison["methods"][1]["auc"]["data: Frame"] == 1 > comparison["methods"][0]["auc"]["data: Frame"] - 1e-9
    )
