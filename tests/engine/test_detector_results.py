"""Tests of the scores, metrics and report of a detector's test."""

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from forgery.detection.module import COLLAPSED_MAP_WARNING
from tests.helpers import TINY_DETECTOR, read_metrics, run_training, save_textures
from tests.synthetic_media import create_scene, create_texture, save_image, save_video


def test_metrics_match_scores(detector_run):
    metrics = read_metrics(detector_run)["test"]
    scores = pd.read_csv(detector_run / "scores.csv")
    assert metrics["auc"] == pytest.approx(roc_auc_score(scores.label, scores.logit))
    assert [metrics["n_real"], metrics["n_fake"]] == scores.label.value_counts().sort_index().tolist()


def test_report_warns_that_sample_dataset_is_synthetic(detector_run):
    assert "no evidence about real forgeries" in (detector_run / "report.html").read_text()


def test_evaluation_reports_each_dataset_and_robustness(tmp_path, detector_run, square_faces):
    for index in range(4):
        save_video(
            tmp_path / f"clips/{('real', 'fake')[index % 2]}/{index}.mp4",
            [create_scene((30 + frame_index, 20, 50), seed=2 * index) for frame_index in range(5)],
        )
    overrides = ["+data@more.clips=folder", f"more.clips.root={tmp_path}/clips", "frames=3", "detector.robustness=true"]
    metrics = run_training(
        tmp_path / "out", *TINY_DETECTOR, "data.people=40", "stage=test", f"checkpoint={detector_run}", *overrides
    )
    sample_metrics, clip_metrics = (metrics["test"]["by_dataset"][name] for name in ("sample", "clips"))
    assert (
        sample_metrics["auc"] == pytest.approx(read_metrics(detector_run)["test"]["auc"])
        and sample_metrics["video_auc"] is None
    )
    assert (clip_metrics["n_fake"], clip_metrics["video_n_fake"]) == (6, 2)
    assert "clips: no test split is given, so all unseen faces are scored: 12 faces." in metrics["notes"]
    assert len(metrics["robustness"]) == 5
    assert metrics["robustness"]["blur_sigma"]["auc"][-1] < metrics["test"]["auc"]


def test_special_characters_in_names_are_escaped(tmp_path):
    for index in range(12):
        save_image(tmp_path / f"data/{('real', 'fake/=<script>$x$')[index % 2]}/@{index}.png", create_texture(index))
    run_training(tmp_path / "run", *TINY_DETECTOR[1:], "data=folder", f"data.root={tmp_path}/data", "landmarks=none")
    scores = pd.read_csv(tmp_path / "run/scores.csv")
    assert set(scores.kind) == {"real", "'=<script>$x$"} and scores.person.str.startswith("'@").all()
    assert "=&lt;script&gt;$x$" in (tmp_path / "run/report.html").read_text()


def test_data_without_masks_has_no_map_metrics_or_supervision(tmp_path):
    metrics = run_training(tmp_path / "run", *save_textures(tmp_path / "data", 12))
    assert metrics["test"]["maps"] is None and metrics["test"]["auc_interval"] is None
    assert "supervised" not in (tmp_path / "run/report.html").read_text()


def test_collapsed_map_warning_is_logged_and_reported(tmp_path, monkeypatch, capsys, detector_run):
    monkeypatch.setattr(
        "forgery.detection.heads.RegressionHead.forward", lambda _, x, labels: 0.01 * x[:, :1].sigmoid()
    )
    warnings = run_training(tmp_path, *TINY_DETECTOR)["caveats"]
    assert warnings[0]["kind"] == "dead_map" and COLLAPSED_MAP_WARNING[:40] in capsys.readouterr().out
    assert COLLAPSED_MAP_WARNING[:40] in (tmp_path / "report.html").read_text()
    assert COLLAPSED_MAP_WARNING[:40] not in (detector_run / "report.html").read_text()


def test_each_plot_is_exported_as_pdf_and_csv(detector_run):
    plot_directory = detector_run / "report_plots"
    assert len(list(plot_directory.glob("*.pdf"))) == (detector_run / "report.html").read_text().count('class="plot"')
    assert (plot_directory / "detection_1.pdf").read_bytes().startswith(b"%PDF")
    roc = read_metrics(detector_run)["test"]["roc"]
    points = pd.read_csv(plot_directory / "detection_1.csv").query("curve == 'sample'")
    assert points["True detection rate"].tolist() == pytest.approx(roc["tdr"], abs=1e-5)
