"""Comparisons of copies of a stored run, with synthetic scores."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from forgery.comparison.report import write_comparison
from forgery.errors import UserError

STORED_RUN = Path(__file__).parents[1] / "stored/version3/detector"


def create_run(path, seed=0, lr=1e-3, separation=1.0):
    """Create a run whose fakes' logits exceed its reals' by `separation` standard deviations."""
    shutil.copytree(STORED_RUN, path, ignore=shutil.ignore_patterns("pictures", "report*", "*.ckpt"))
    config = yaml.safe_load((path / "config.yaml").read_text())
    (path / "config.yaml").write_text(yaml.safe_dump(config | {"seed": seed, "train": config["train"] | {"lr": lr}}))
    scores = pd.read_csv(path / "scores.csv")
    logits = np.random.default_rng(seed).normal(separation * scores.label)
    scores.assign(logit=logits, person=scores.index // 2).to_csv(path / "scores.csv", index=False)
    return path


def test_row_of_merged_seeds_names_its_runs(tmp_path):
    runs = [create_run(tmp_path / "A"), create_run(tmp_path / "B", seed=1), create_run(tmp_path / "W", lr=0.1)]
    output = write_comparison(runs, tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/table.csv")
    assert table[["row", "seeds", "runs"]].to_numpy().tolist() == [["mean(A, B)", 2, "A, B"], ["W", 1, "W"]]
    assert "mean(A, B)" in output[0] and "\nmean(A, B) & " in (tmp_path / "out/table.tex").read_text()


def test_seeds_of_sweep_are_named_after_sweep(tmp_path):
    for name, seed in [("mine/run", 0), ("mine/seed-1/run", 1)]:
        (create_run(tmp_path / name, seed) / "row.json").write_text("{}")
    write_comparison([tmp_path / "mine", create_run(tmp_path / "baseline", lr=0.1)], tmp_path / "out")
    method = json.loads((tmp_path / "out/comparison.json").read_text())["methods"][0]
    assert (method["name"], method["runs"]) == ("mine", ["mine/run", "seed-1/run"])


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"seed": 1}, "The runs differ only in their seed"), ({"lr": 0.1}, "Its lead is significant")],
)
def test_lead_is_significant_only_between_methods(tmp_path, options, expected):
    runs = [create_run(tmp_path / "A", separation=9), create_run(tmp_path / "B", separation=0, **options)]
    conclusion = write_comparison(runs, tmp_path / "out")[1]
    [pair] = json.loads((tmp_path / "out/comparison.json").read_text())["pairs"]
    assert pair["p"] < 0.05 and pair["same_method"] == ("seed" in options)
    assert conclusion.partition("1.000. ")[2].startswith(expected)


@pytest.mark.parametrize("name", ["exports/other.ckpt", "checkpoints/last.ckpt"])
def test_checkpoint_without_stored_scores_is_rejected(tmp_path, name):
    with pytest.raises(UserError, match="stage=test"):
        write_comparison([create_run(tmp_path / "A"), create_run(tmp_path / "B", lr=0.1) / name], tmp_path / "out")


def test_latex_caption_names_backbone_and_data_of_stored_runs(tmp_path):
    write_comparison([create_run(tmp_path / "A"), create_run(tmp_path / "B", lr=0.1)], tmp_path / "out")
    latex = (tmp_path / "out/table.tex").read_text()
    assert "Backbone: test vit. Training data: sample; self-blends" in latex and "{sample (seen)}" in latex


def test_run_at_chance_is_named(tmp_path):
    runs = [create_run(tmp_path / "A"), create_run(tmp_path / "B", lr=0.1)]
    for run, interval in zip(runs, ([0.6, 0.9], [0.4, 0.7]), strict=True):
        metrics = json.loads((run / "metrics.json").read_text())
        metrics["test"]["by_dataset"]["sample"]["auc_interval"] = interval
        (run / "metrics.json").write_text(json.dumps(metrics))
    assert "B: The AUC on sample is at chance: it does not exceed 0.5 with 95% confidence." in write_comparison(
        runs, tmp_path / "out"
    )
