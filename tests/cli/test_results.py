import json

import numpy as np
import pandas as pd
import pytest

import forgery
from forgery.config.sweep import SweepConfig
from forgery.reports.sweep_report import JobOutcome, write_sweep_report
from tests.helpers import TINY_DETECTOR, run_cli, run_training
from tests.synthetic_media import create_texture, save_image

DIRECTORY_OVERRIDES = [*TINY_DETECTOR[1:], "data=folder", "landmarks=none"]


def create_dataset(root, first_seed, image_count=40):
    for index in range(image_count):
        save_image(root / f"{('real', 'fake')[index % 2]}/{index}.png", create_texture(first_seed + index))
    return root


def run_compare(tmp_path, *candidates):
    return run_cli("compare", *candidates, "--out", tmp_path / "out", "--overwrite")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Return a run trained on the dataset a, and tested on a, b and c."""
    root = tmp_path_factory.mktemp("tables")
    overrides = [*DIRECTORY_OVERRIDES, f"data.root={create_dataset(root / 'a', 0)}"]
    for name, seed in [("b", 100), ("c", 200)]:
        overrides += [f"+data@test.{name}=folder", f"test.{name}.root={create_dataset(root / name, seed, 24)}"]
    return forgery.train(overrides, root / "run")


def test_compare_pairs_faces_by_content_instead_of_name(tmp_path, run, capsys):
    run_training(tmp_path / "other", *DIRECTORY_OVERRIDES, f"data.root={create_dataset(tmp_path / 'a', 500)}")
    assert run_compare(tmp_path, run.path, tmp_path / "other") == 2
    assert "by their files' content" in capsys.readouterr().err


def test_run_report_separates_fake_types_and_verdicts_by_dataset(run):
    assert set(run.metrics["test"]["by_kind"]) == {"a/fake", "b/fake", "c/fake"}
    assert all(f"{name}: reals" in (run.path / "report.html").read_text() for name in "abc")


def test_sweep_table_averages_only_unseen_datasets(tmp_path, run):
    write_sweep_report(SweepConfig(by_dataset=True).model_dump(), [JobOutcome("row", "", 0, run.metrics)], tmp_path)
    row = pd.read_csv(tmp_path / "table.csv").iloc[0]
    assert row["Mean of unseen: Frame"] == pytest.approx((row["b: Frame"] + row["c: Frame"]) / 2)
    assert "AUC" not in row and "a (seen): Frame AUC" in (tmp_path / "table.md").read_text()


@pytest.mark.parametrize(
    ("modify_rows", "message"),
    [
        (lambda rows: rows.assign(score=1 - rows.score), "look inverted"),
        (lambda rows: rows.assign(label=1 - rows.label), "contradicts the runs' label"),
        (lambda rows: rows.assign(score=100 * rows.score), "from 0 to 1"),
        (lambda rows: rows.assign(score=rows.score.mask(rows.index % 7 == 0, -1)), "scores of -1"),
        (lambda rows: rows.assign(score=rows.score.mask(rows.index == 9, np.inf)), "is no score"),
        (lambda rows: rows.assign(frame=1), "count frames from 1"),
        (lambda rows: rows.assign(name="./" + rows.name), None),
        (lambda rows: rows.assign(name="C:\\data\\" + rows.name.str.replace("/", "\\")), None),
    ],
)
def test_compare_validates_external_scores(tmp_path, run, capsys, modify_rows, message):
    rows = run.scores[["dataset", "name", "label"]].assign(score=lambda rows: 0.6 * rows.label + rows.index / 200)
    modify_rows(rows).to_csv(tmp_path / "external.csv", index=False)
    assert run_compare(tmp_path, run.path, tmp_path / "external.csv") == (2 if message else 0)
    assert (message or "") in capsys.readouterr().err


def test_compare_skips_significance_test_for_too_few_faces(tmp_path, run, capsys):
    rows = run.scores.assign(score=lambda rows: rows.label).query("dataset == 'b'")
    rows.groupby("label").head(3).to_csv(tmp_path / "few.csv")
    assert run_compare(tmp_path, run.path, tmp_path / "few.csv") == 0
    output = capsys.readouterr().out
    assert "No test was run" in output and "significant" not in output


def test_compare_reports_tie_for_identical_scores(tmp_path, run, capsys):
    run.scores.to_csv(tmp_path / "same.csv")
    assert run_compare(tmp_path, run.path, tmp_path / "same.csv") == 0
    output = capsys.readouterr().out
    assert "share the highest AUC" in output and "significant" not in output


def test_comparison_includes_warnings_and_provenance_of_runs(tmp_path):
    for seed in (0, 1):
        run_training(tmp_path / f"seed{seed}", *TINY_DETECTOR, f"seed={seed}")
    assert run_compare(tmp_path, tmp_path / "seed0", tmp_path / "seed1") == 0
    html = (tmp_path / "out/report.html").read_text()
    assert "no evidence about real forgeries" in html and "custom, regression map at middle" in html
    assert len(json.loads((tmp_path / "out/comparison.json").read_text())["methods"]) == 2
