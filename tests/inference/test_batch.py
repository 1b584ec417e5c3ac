import json

import cv2
import numpy as np
import pandas as pd
import pytest
import torch

import forgery
from forgery.detection import scoring
from forgery.detection.calibration import Calibration
from forgery.inference import batch
from forgery.media import video
from tests.helpers import TINY_DETECTOR, TRUST_TESTS, copy_checkpoint_with_metadata, run_cli, run_training
from tests.synthetic_media import (
    corrupt_packet,
    create_scene,
    encode_timed_video,
    encode_video,
    replace_codec_tag,
    save_image,
    save_video,
)


def read_records(output_directory):
    return [json.loads(line) for line in (output_directory / "predictions.jsonl").read_text().splitlines()]


def test_prediction_reproduces_test_split_scores(tmp_path, square_faces):
    for index in range(24):
        scene = create_scene((20 + index, 10, 30 + index), seed=2 * index)
        save_image(tmp_path / f"data/{('real', 'fake')[index % 2]}/{index}.png", scene)
    run_training(tmp_path / "run", *TINY_DETECTOR[1:], "data=folder", f"data.root={tmp_path}/data")
    assert run_cli("predict", tmp_path / "run/checkpoints/best.ckpt", tmp_path / "data", "--out", tmp_path / "out") == 0
    score_by_path = {record["path"]: record["score"] for record in read_records(tmp_path / "out")}
    expected = pd.read_csv(tmp_path / "run/scores.csv")
    assert expected.score.nunique() > 1
    scores = [score_by_path[f"{tmp_path}/data/{name}"] for name in expected.name]
    assert scores == pytest.approx(expected.score.tolist(), abs=1e-4)


def test_workers_run_cpu_network_with_scores_of_parent(tmp_path, detector_run, square_faces):
    paths = [save_image(tmp_path / f"{seed}.png", create_scene((5, 10, 72), seed=seed)) for seed in range(6)]
    detector, parent_calls = forgery.load_detector(detector_run, "cpu"), []
    detector.network.register_forward_hook(lambda *_: parent_calls.append(None))

    def compute_logits(core_count):
        batches = batch.score_files(detector, paths, "auto", core_count)
        return [result.prediction.faces[0].logit for results in batches for result in results]

    worker_logits = compute_logits(2)
    assert not parent_calls
    assert worker_logits == pytest.approx(compute_logits(1), abs=1e-5) and parent_calls


@pytest.fixture
def mixed_output(tmp_path, detector_run, square_faces):
    """Return the output directory for a two-face image, a faceless image, a corrupt file and a missing file."""
    save_image(tmp_path / "in/a/<b>é,=.PNG", create_scene((5, 10, 72), (90, 20, 66)))
    save_image(tmp_path / "in/b/empty.jpg", create_scene())
    (tmp_path / "in/b/text.jpg").write_text("no")
    (tmp_path / "in/.DS_Store").touch()
    assert run_cli("predict", detector_run, tmp_path / "in", tmp_path / "absent.mp4", "--out", tmp_path / "out") == 1
    return tmp_path / "out"


def test_image_record_describes_every_face(mixed_output):
    record = read_records(mixed_output)[0]
    assert [face["box"] for face in record["faces"]] == [[5, 10, 77, 82], [90, 20, 156, 86]]
    assert record["score"] == max(face["score"] for face in record["faces"])
    assert record["trained_on"].startswith("sample") and (mixed_output / record["overlay"]).is_file()


def test_failed_inputs_get_records_without_scores(mixed_output):
    outcomes = [(record["status"], record["score"]) for record in read_records(mixed_output)[1:]]
    assert outcomes == [("no_face", None), ("unreadable", None), ("unreadable", None)]


def test_report_escapes_file_names(mixed_output):
    assert "<b>é" not in (mixed_output / "report.html").read_text()


def test_report_embeds_thumbnails(mixed_output):
    assert (mixed_output / "report.html").read_text().count("data:image/jpeg") == 1


def test_finished_output_is_not_replaced(tmp_path, detector_run, mixed_output):
    assert run_cli("predict", detector_run, tmp_path / "in/a", "--out", mixed_output) == 2
    assert len(read_records(mixed_output)) == 4


@pytest.fixture
def video_output(tmp_path, detector_run, square_faces):
    """Return the output directory for a nine-frame video with two faces, whose frame 4 has no face."""
    frames = [create_scene((2 + index, 10, 72), (90, 20, 66)) if index != 4 else create_scene() for index in range(9)]
    path = save_video(tmp_path / "clip.mp4", frames)
    assert run_cli("predict", detector_run, path, "--out", tmp_path / "out", "--frames", 5, "--overlay-video") == 0
    return tmp_path / "out"


def test_video_is_scored_per_track_excluding_faceless_frames(video_output):
    [record] = read_records(video_output)
    expected = [(frame_index, track) for frame_index in (0, 2, 6, 8) for track in (0, 1)]
    assert [(face["frame"], face["track"]) for face in record["faces"]] == expected
    assert (record["frames"], record["faceless_frames"]) == (5, 1)
    assert record["score"] == max(track["score"] for track in record["tracks"])


def test_overlay_video_keeps_frame_count_and_rate(video_output):
    [record] = read_records(video_output)
    assert video.probe_video(video_output / record["overlay_video"]) == video.VideoInfo(9, 10)


def test_invalid_files_do_not_affect_other_records(tmp_path, calibrated_checkpoint):
    scene = create_scene((5, 10, 72))
    save_image(tmp_path / "in/caf\udce9.png", scene)
    save_video(tmp_path / "in/caf\udce9.mp4", [scene] * 4)
    corrupt_packet(encode_timed_video(tmp_path / "in/damaged.mp4", [scene] * 9, range(0, 900, 100)), 4)
    replace_codec_tag(save_video(tmp_path / "in/unknown.mov", [scene] * 2), b"avc1")
    assert run_cli("predict", calibrated_checkpoint, tmp_path / "in", "--out", tmp_path / "out", *TRUST_TESTS) == 1
    records = read_records(tmp_path / "out")
    assert [(record["path"].rpartition("/")[2], record["status"], record.get("reason")) for record in records] == [
        (r"caf\xe9.mp4", "ok", None),
        (r"caf\xe9.png", "ok", None),
        ("damaged.mp4", "ok", "skipped 1 frame that could not be decoded"),
        ("unknown.mov", "unreadable", "not a readable video (its codec is not supported)"),
    ]
    assert r"caf\xe9.png" in (tmp_path / "out/report.html").read_text()


def test_overlay_video_has_size_of_largest_frame(tmp_path, calibrated_checkpoint):
    scene = create_scene((5, 10, 72))
    parts = [encode_video(tmp_path / f"{step}.h264", "libx264", [scene[::step, ::step].copy()] * 4) for step in (4, 1)]
    (path := tmp_path / "call.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    run_cli("predict", calibrated_checkpoint, path, "--out", tmp_path / "out", "--overlay-video", *TRUST_TESTS)
    [record] = read_records(tmp_path / "out")
    shapes = [frame.image.shape for frame in video.read_frames(tmp_path / "out" / record["overlay_video"])]
    assert shapes == [scene.shape] * 8


def test_report_links_timeline_of_all_tracks(video_output):
    [record] = read_records(video_output)
    assert f'href="{record["timeline"]}"' in (video_output / "report.html").read_text()
    assert "Person 2" in (video_output / record["timeline"]).read_text()


def test_flagged_faces_do_not_determine_verdict(tmp_path, detector_run, square_faces, monkeypatch):
    monkeypatch.setattr(scoring, "compute_fake_logit", lambda output, score: torch.arange(len(output.logits)) / 4 - 1)
    checkpoint = copy_checkpoint_with_metadata(
        detector_run,
        tmp_path,
        calibration=Calibration(1, 0, 0.05, 0.6, [0.02, 0.09], 0.1, 0.5),
        out_of_distribution=None,
    )
    save_image(tmp_path / "in/a.png", create_scene((10, 10, 72), (100, 30, 30)))
    save_image(tmp_path / "in/b.png", create_scene((100, 30, 30)))
    save_image(tmp_path / "in/c.png", cv2.GaussianBlur(create_scene((10, 10, 76)), (0, 0), 6))
    assert run_cli("predict", checkpoint, tmp_path / "in", "--out", tmp_path / "out") == 0
    two_faces, small, blurred = read_records(tmp_path / "out")
    assert two_faces["score"] == two_faces["faces"][0]["score"] < two_faces["faces"][1]["score"]
    assert (two_faces["verdict"], two_faces["flags"]) == ("real", [])
    assert (small["verdict"], small["flags"]) == (None, ["too_small"])
    assert (blurred["verdict"], blurred["flags"]) == (None, ["too_blurred"])
    assert "too small to judge" in (tmp_path / "out/report.html").read_text()


@pytest.mark.real_data
def test_real_photograph_and_video_each_yield_one_face(tmp_path, real_data_directory, detector_run):
    inputs = (
        real_data_directory / "data/london/smiling_left_profile/001_06.jpg",
        real_data_directory / "data/grid/bbaf2n.mpg",
    )
    assert run_cli("predict", detector_run, *inputs, "--out", tmp_path, "--frames", 4) == 0
    image_record, video_record = read_records(tmp_path)
    assert len(image_record["faces"]) == len(video_record["tracks"]) == 1
    assert np.allclose([face["seconds"] for face in video_record["faces"]], [0, 1, 1.96, 2.96], atol=0.02)


def test_interrupted_job_resumes_with_unscored_files(tmp_path, detector_run, square_faces, monkeypatch):
    paths = [save_image(tmp_path / f"in/{seed:02}.png", create_scene((5, 10, 72), seed=seed)) for seed in range(40)]
    read_image, read_log = batch.read_image, tmp_path / "read.log"

    def read_image_with_failures(path):
        if path == paths[19]:
            raise KeyboardInterrupt
        if path == paths[3]:
            raise MemoryError
        return read_image(path)

    def read_and_log_image(path):
        with read_log.open("a") as file:  # worker processes share no list
            file.write(f"{path}\n")
        return read_image(path)

    monkeypatch.setattr(batch, "CPU_COUNT", 2)
    monkeypatch.setattr(batch, "read_image", read_image_with_failures)
    arguments = "predict", detector_run, tmp_path / "in", "--out", tmp_path / "in/out"
    assert run_cli(*arguments) == 130 and len(read_records(tmp_path / "in/out")) == 16
    with (tmp_path / "in/out/predictions.jsonl").open("a") as file:
        file.write('{"path": "trunca')
    assert run_cli(*arguments, "--frames", 3) == 2
    monkeypatch.setattr(batch, "read_image", read_and_log_image)
    assert run_cli(*arguments) == 0
    assert sorted(read_log.read_text().splitlines()) == list(map(str, [paths[3], *paths[16:]]))
    assert sorted(record["path"] for record in read_records(tmp_path / "in/out")) == list(map(str, paths))
