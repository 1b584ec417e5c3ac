from tests.helpers import TINY_DETECTOR, run_training


def test_model_without_map_reports_no_map_loss(tmp_path):
    assert run_training(tmp_path, "model=spsl", *TINY_DETECTOR)["about"]["method"].startswith("no map loss")
