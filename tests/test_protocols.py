"""Face selection and metric aggregation under each evaluation protocol."""

import json
from collections import defaultdict

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import forgery
from forgery.data.cache.prepare import prepare_crops
from forgery.data.listing import Item, Listing
from forgery.faces.crop import CropConfig
from tests.detection.by_colour import tint_faces
from tests.helpers import TINY_DETECTOR, run_cli, run_training
from tests.synthetic_media import create_scene, create_texture, save_image, save_video

REDNESS_MODEL_OVERRIDES = [
    "~model",
    "+model={name: redness, _target_: tests.detection.by_colour.Redness}",
    "stage=test",
    "crop.size=48",
    "logger=none",
    "detector.verdict_files=0",
]


def create_two_face_pair(seed):
    """Return a real image with two faces, and a fake of it in which the smaller face is red."""
    real = create_scene((14, 20, 60), (110, 30, 30), seed=seed)
    fake = real.copy()
    fake[30:60, 110:140] = 255, 110, 110
    return real, fake


def is_red(image):
    return np.median(image[..., 0].astype(int) - image[..., 2]) > 100


@pytest.mark.parametrize(("split", "crops_forged_face"), [("train", True), ("val", True), ("test", False)])
def test_ground_truth_selects_face_only_outside_test_split(tmp_path, square_faces, split, crops_forged_face):
    real, fake = (
        save_video(tmp_path / f"{index}.mp4", [frame] * 2) for index, frame in enumerate(create_two_face_pair(0))
    )
    items = [Item(real, 0, "a", split=split), Item(fake, 1, "a", split=split, source=real, mask_rule="difference")]
    crops = prepare_crops([Listing("d", tmp_path, items)], CropConfig(32, margin=1), 1, 1).open_crops()
    assert is_red(crops[1].image) == crops_forged_face
    unpaired_crops = prepare_crops(
        [Listing("d", tmp_path, [Item(real, 0, "a")])], CropConfig(32, margin=1), 1, 1
    ).open_crops()
    assert np.array_equal(crops[0].image, unpaired_crops[0].image) != crops_forged_face


def test_seeded_test_split_is_cropped_without_ground_truth(tmp_path, square_faces):
    for index in range(20):
        real, fake = create_two_face_pair(index)
        for directory, image in [("real", real), ("sources", real), ("fake", fake)]:
            save_image(tmp_path / f"data/{directory}/{index}.png", image)
    run = forgery.train([*TINY_DETECTOR[1:], "data=folder", f"data.root={tmp_path}/data"], tmp_path / "run")
    faces, fakes = run.faces(), run.scores.query("label == 1")
    assert len(fakes) and not any(is_red(faces[row][0]) for row in fakes.index)
    assert not fakes.has_mask.any()  # the forged face is not the one that was scored
    (tmp_path / "run/metrics.json").unlink()
    expected_scores = run.scores
    run_training(tmp_path / "run", f"resume={tmp_path}/run")
    pd.testing.assert_frame_equal(run.scores, expected_scores)


def test_deepfakebench_selects_largest_face_per_frame(tmp_path, square_faces):
    frames = [create_scene((5, 20, 60), (110, 30, 30))] * 2 + [create_scene((5, 20, 30), (110, 30, 40))]
    frames = [np.hstack([frame[:, :100], tint_faces(frame[:, 100:], red=120, green=-60)]) for frame in frames]
    listing = Listing("d", tmp_path, [Item(save_video(tmp_path / "a.mp4", frames), 0, "a")])
    for protocol, expected in [("forgery", [False] * 3), ("deepfakebench", [False, False, True])]:
        crops = prepare_crops([listing], CropConfig(32, margin=1), 3, 1, protocol).open_crops()
        assert [crops[row].image[..., 0].mean() > 240 for row in range(3)] == expected


@pytest.mark.parametrize(("sampling", "matches_opencv"), [("time", True), ("index", False)])
def test_deepfakebench_resizes_with_opencv_except_in_older_runs(tmp_path, sampling, matches_opencv):
    save_image(tmp_path / "a.png", image := create_texture(0))
    listing = Listing("d", tmp_path, [Item(tmp_path / "a.png", 0, "a", cropped=True)])
    crops = prepare_crops([listing], CropConfig(32, landmarks="none"), 1, 1, "deepfakebench", sampling).open_crops()
    expected = cv2.resize(image, (32, 32), interpolation=cv2.INTER_CUBIC)
    assert np.array_equal(crops[0].image, expected) == matches_opencv


@pytest.fixture
def cropped_celebdf(tmp_path, square_faces):
    """Return a Celeb-DF dataset in DeepfakeBench's layout.

    Frames vary enough that mean probability and mean logit rank differently.
    """
    rng, root, test_list = np.random.default_rng(0), tmp_path / "Celeb-DF-v2", []
    for index in range(24):
        directory, video = (
            ("Celeb-real", f"id{index}_0000") if index % 2 else ("Celeb-synthesis", f"id{index}_id{index + 1}_0000")
        )
        test_list.append(f"{index % 2} {directory}/{video}.mp4")
        for frame in range(4):
            image = tint_faces(
                create_scene((8, 8, 32), seed=4 * index + frame, size=(48, 48)),
                red=rng.uniform(-60, 50 + 20 * (1 - index % 2)),
            )
            save_image(root / directory / f"frames/{video}/{frame:03}.png", image)
    (root / "List_of_testing_videos.txt").write_text("\n".join(test_list))
    return [*REDNESS_MODEL_OVERRIDES, "data=deepfakebench", f"data.root={root}"], root


def compute_deepfakebench_aucs(names, logits, labels):
    """Return the frame AUC and the video AUC, which averages the probabilities of the frames in each directory."""
    probabilities, videos = 1 / (1 + np.exp(-logits)), defaultdict(list)
    for name, probability, label in zip(names, probabilities, labels, strict=True):
        videos[name.split("/")[-2]].append((label, probability))
    return roc_auc_score(labels, probabilities), roc_auc_score(
        *np.array([np.mean(frames, 0) for frames in videos.values()]).T
    )


def test_deepfakebench_protocol_matches_reference_aucs(tmp_path, cropped_celebdf):
    overrides, root = cropped_celebdf
    run = forgery.train([*overrides, "protocol=deepfakebench"], tmp_path / "run")
    scores, metrics = run.scores, run.metrics["test"]
    assert np.array_equal(run.faces(["tests"])[5][0], np.array(Image.open(root / scores.name[5])))
    expected = compute_deepfakebench_aucs(scores.name, scores.logit.to_numpy(), scores.label)
    assert (metrics["auc"], metrics["video_auc"]) == pytest.approx(expected, abs=1e-9)
    mean_logits = scores.groupby("video")[["label", "logit"]].mean()
    assert abs(roc_auc_score(mean_logits.label, mean_logits.logit) - expected[1]) > 0.01


def test_comparison_uses_and_names_protocol_of_runs(tmp_path, cropped_celebdf):
    runs = [forgery.train([*cropped_celebdf[0], "protocol=deepfakebench"], tmp_path / name) for name in "ab"]
    scores = runs[0].scores
    expected = compute_deepfakebench_aucs(scores.name, scores.logit.to_numpy(), scores.label)
    assert run_cli("compare", *(run.path for run in runs), "--out", tmp_path / "both") == 0
    aucs = json.loads((tmp_path / "both/comparison.json").read_text())["methods"][0]["auc"]
    assert list(aucs.values())[:2] == pytest.approx(expected, abs=1e-9)
    for file in ("a/report.html", "both/report.html", "both/table.md", "both/table.tex"):
        assert "Protocol: deepfakebench" in (tmp_path / file).read_text()


def test_comparison_rejects_mixed_protocols(tmp_path, cropped_celebdf):
    runs = [
        forgery.train([*cropped_celebdf[0], f"protocol={name}"], tmp_path / name)
        for name in ("deepfakebench", "forgery")
    ]
    assert run_cli("compare", *(run.path for run in runs), "--out", tmp_path / "mixed") == 2


def add_blue(image, level, rng):
    return np.clip(image + np.array([0, 0, level]) * rng.random(), 0, 255).astype(np.uint8)


def test_custom_robustness_levels_are_evaluated_and_plotted(tmp_path, cropped_celebdf):
    custom_degradation = "bluer: {_target_: tests.test_protocols.add_blue, levels: [0]}"
    override = f"detector.robustness={{saturation: [1, 0], {custom_degradation}}}"
    runs = [forgery.train([*cropped_celebdf[0], override], tmp_path / name) for name in ("a", "b")]
    metrics, curves = runs[0].metrics["test"], runs[0].metrics["robustness"]
    assert curves["bluer"]["auc"] == [metrics["auc"]]
    assert curves["saturation"]["auc"] == [metrics["auc"], 0.5]  # the model uses colour only
    assert curves["saturation"]["video_auc"] == [metrics["video_auc"], 0.5]
    assert run_cli("compare", *(run.path for run in runs), "--out", tmp_path / "both") == 0
    points = pd.read_csv(tmp_path / "both/report_plots/robustness_1.csv")
    assert set(points.curve) == {f"{candidate}, by {level}" for candidate in "ab" for level in ("frame", "video")}
    assert points.query("curve == 'b, by video'").AUC.tolist() == pytest.approx([metrics["video_auc"]] * 2 + [0.5])
