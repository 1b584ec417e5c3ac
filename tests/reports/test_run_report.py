import pytest

from forgery.reports.run_report import format_headline


@pytest.mark.parametrize(
    ("interval", "expected"),
    [([0.48, 0.7], ["The AUC on a is at chance: it does not exceed 0.5 with 95% confidence."]), ([0.52, 0.7], [])],
)
def test_headline_remarks_on_auc_at_chance(interval, expected):
    dataset_metrics = {"auc": 0.6, "auc_interval": interval, "n_real": 50, "n_fake": 50}
    assert format_headline({"task": "detector", "test": {"by_dataset": {"a": dataset_metrics}}})[1:] == expected
