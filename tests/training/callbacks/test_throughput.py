"""Tests of the logged throughput, on a clock that only the loader and the network advance."""

from types import SimpleNamespace

import pandas as pd
import pytest

from forgery.data.dataset import SampleDataset
from forgery.detection.module import DetectorModule
from tests.helpers import TINY_DETECTOR, run_training
from tests.training.interruption import interrupt_after_first_checkpoint

OVERRIDES = [*TINY_DETECTOR, "train.workers=0", "detector.verdict_files=0", "logger=csv"]


@pytest.fixture
def set_costs(monkeypatch):
    """Return a function that sets the seconds that one sample takes to load, and one batch of 16 to train."""
    clock = SimpleNamespace(seconds=0.0)
    for module in ("stopwatch", "callbacks.throughput"):
        monkeypatch.setattr(f"forgery.training.{module}.time", SimpleNamespace(perf_counter=lambda: clock.seconds))

    def add_cost(owner, name, seconds):
        method = getattr(owner, name)

        def call_method(*args):
            clock.seconds += seconds
            return method(*args)

        monkeypatch.setattr(owner, name, call_method)

    def set_costs(sample_seconds, step_seconds):
        add_cost(SampleDataset, "__getitem__", sample_seconds)
        add_cost(DetectorModule, "compute_batch_losses", step_seconds)

    return set_costs


def test_slow_loader_is_logged_and_named_in_report(tmp_path, set_costs):
    set_costs(sample_seconds=3 / 16, step_seconds=1)
    metrics = run_training(tmp_path, *OVERRIDES)
    assert metrics["throughput"] == {"images_per_second": 4, "data_wait_fraction": 0.75, "workers": 0}
    table = pd.read_csv(tmp_path / "csv/version_0/metrics.csv").groupby("step").last()
    assert table["throughput/images_per_second"].to_dict() == {2: 4, 4: 4}
    assert table["throughput/data_wait_fraction"].to_dict() == {2: 0.75, 4: 0.75}
    assert "The data loader is the limit" in (tmp_path / "report.html").read_text()


def test_resumed_run_with_fast_loader_reports_only_its_speed(tmp_path, set_costs):
    set_costs(sample_seconds=1 / 128, step_seconds=15 / 8)
    with interrupt_after_first_checkpoint():
        run_training(tmp_path, *OVERRIDES, "train.steps=12", "train.val_every=11")
    run_training(tmp_path, f"resume={tmp_path}")  # its only step is a warm-up, so the speed is from the checkpoint
    report = (tmp_path / "report.html").read_text()
    assert "8.0 images per second, and waited for data 6% of the time" in report
    assert "is the limit" not in report
