import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.metrics import average_precision_score, roc_auc_score

import forgery
from forgery.evaluation.comparison import apply_holm_correction, compute_paired_differences, compute_resampled_aucs
from forgery.evaluation.metrics import Roc
from tests.helpers import TINY_DETECTOR, run_cli, run_training
from tests.synthetic_media import create_texture, save_video


def test_type_one_error_is_five_percent_with_clustered_faces():
    rng, identities = np.random.default_rng(0), np.repeat(np.arange(30), 8)
    labels, identity_rejections, face_rejections = np.arange(240) % 2, [], []
    for _ in range(2000):
        methods = [(labels * rng.normal(1, 1, 30)[identities] + 0.5 * rng.normal(size=240))[None] for _ in range(2)]
        identity_rejections.append(compute_paired_differences(methods, labels, identities)[0].p < 0.05)
        if len(face_rejections) < 100:
            face_rejections.append(compute_paired_differences(methods, labels, np.arange(240))[0].p < 0.05)
    assert np.mean(identity_rejections) == pytest.approx(0.05, abs=0.015) and np.mean(face_rejections) > 0.12


def compute_delong_test(first, second, labels):
    wins = [np.sign(scores[labels == 1][:, None] - scores[labels == 0]) / 2 for scores in (first, second)]
    differences = wins[0] - wins[1]
    variance = sum(differences.mean(axis=axis).var(ddof=1) / differences.shape[1 - axis] for axis in (0, 1))
    return differences.mean(), 2 * norm.sf(abs(differences.mean()) / variance**0.5)


@pytest.mark.parametrize("seed", range(8))
def test_paired_bootstrap_matches_delong_on_independent_faces(seed):
    rng, labels = np.random.default_rng(seed), np.arange(400) % 2
    first = labels + rng.normal(size=400)
    second = first + 0.5 * rng.normal(size=400)
    [result] = compute_paired_differences([first[None], second[None]], labels, np.arange(400))
    difference, p = compute_delong_test(first, second, labels)
    assert result.difference == pytest.approx(difference) and norm.isf(result.p / 2) == pytest.approx(
        norm.isf(p / 2), rel=0.08
    )


def test_weighted_auc_and_average_precision_match_scikit_learn():
    rng = np.random.default_rng(0)
    scores, labels, identity_indices, draw_counts = (
        rng.integers(9, size=60),
        np.arange(60) % 2,
        np.arange(60) // 3,
        rng.integers(3, size=(1, 20)),
    )
    assert compute_resampled_aucs(scores, labels, identity_indices, draw_counts) == pytest.approx(
        roc_auc_score(labels, scores, sample_weight=draw_counts[0, identity_indices])
    )
    assert Roc(scores, labels).average_precision == pytest.approx(average_precision_score(labels, scores))


def test_holm_correction_matches_reference_values():
    assert apply_holm_correction([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_runs_seeds_and_outside_scores_are_compared_on_common_faces(tmp_path, capsys):
    for n in range(24):
        save_video(
            tmp_path / f"clips/{('real', 'fake')[n % 2]}/v{n}.mp4", [create_texture(10 * n + k) for k in range(2)]
        )
    data = [*TINY_DETECTOR, "landmarks=none", "+data@test.clips=folder", f"test.clips.root={tmp_path}/clips"]
    for seed in (0, 1):
        run_training(tmp_path / f"runs/{'mine' if seed == 0 else 'seed-1/mine'}", *data, f"seed={seed}")
    seeds = [
        forgery.Run(tmp_path / name).scores.query("dataset == 'clips'") for name in ("runs/mine", "runs/seed-1/mine")
    ]
    external_scores = seeds[0][2:].assign(score=lambda rows: rows.label)
    external_scores[["name", "frame", "score"]].to_csv(
        tmp_path / "<theirs>.csv", index=False, sep=";", encoding="utf-8-sig"
    )
    assert run_cli("compare", tmp_path / "runs", tmp_path / "<theirs>.csv", "--out", tmp_path / "out") == 0
    result = json.loads((tmp_path / "out/comparison.json").read_text())
    assert [(entry["name"], entry["seeds"], entry["lacks"]) for entry in result["methods"]] == [
        ("mine", 2, 0),
        ("<theirs>", 1, 34),
    ]
    frame, video = result["pairs"]
    assert (frame["a"], frame["dataset"], frame["level"], video["level"]) == ("mine", "clips", "frame", "video")
    assert frame["difference"] == pytest.approx(
        np.mean([roc_auc_score(entry.label[2:], entry.logit[2:]) for entry in seeds]) - 1
    )
    assert (
        frame["interval"][1] < 0 and frame["p"] < 0.05 and "<theirs>" not in (tmp_path / "out/report.html").read_text()
    )

    pd.DataFrame({"name": [f"v{n}" for n in range(24)], "score": np.arange(24) % 2}).to_csv(tmp_path / "videos.csv")
    assert run_cli("compare", tmp_path / "videos.csv", tmp_path / "runs/mine", "--out", tmp_path / "out") == 2
    assert run_cli("compare", tmp_path / "videos.csv", tmp_path / "runs/mine", "--out", tmp_path / "other") == 0
    [pair] = json.loads((tmp_path / "other/comparison.json").read_text())["pairs"]
    assert (pair["a"], pair["level"]) == ("videos", "video") and pair["difference"] > 0
