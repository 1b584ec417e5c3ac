import pytest

from tests.helpers import TINY_GENERATOR, run_training


@pytest.fixture(scope="module")
def metrics(tmp_path_factory, generators):
    overrides = ["task=swap", f"task.generators={generators}", "trials.pairs=4", "trials.fid=no_such_network"]
    return run_training(tmp_path_factory.mktemp("trials"), *TINY_GENERATOR, *overrides)


def test_trials_report_requested_pair_count(metrics):
    assert metrics["test"]["n_pairs"] == 4 and metrics["test"]["skin_colour_error"] > 0


def test_unavailable_metrics_are_null_with_a_reason(metrics):
    summary = metrics["test"]
    assert (summary["fid"], summary["csim"], summary["pose_error"]) == (None, None, None)
    assert "no_such_network" in summary["fid_reason"] and "MobileFaceNet" in summary["csim_reason"]


def test_trials_exclude_training_identities(metrics):
    assert any("the checkpoint has seen" in note for note in metrics["notes"])
