from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import forgery
from forgery.detection.calibration import Calibration
from forgery.faces.crop import CropConfig
from forgery.inference.decisions import DecisionRule
from forgery.inference.prediction import FaceObservation
from forgery.inference.video_search import VideoSearch
from forgery.media import video
from forgery.media.frame_source import FrameSource
from forgery.media.timing import VideoInfo
from tests.synthetic_media import create_scene, save_video

DECISION_RULE = DecisionRule(Calibration(1, 0, 0.02, 0.85, None, 0.1, 0.2, tail=0.6))
RATE = 25


def crop_stub_faces(frames, compute_embeddings):
    """Each stub frame is the logit of its one face, or None if it has no face. Logit 4 is a second identity."""
    box, logit = np.array([0, 0, 99, 99.0]), frames[len(frames) // 2]
    embedding = np.eye(2)[int(logit == 4)]
    return [] if logit is None else [FaceObservation(box, box, 0, {}, [], box, logit=logit, embedding=embedding)]


def search_stub_video(logits, durations, clip_length=1):
    """Return the record of a video that displays each of `logits` for `durations` periods of 1 / `RATE` seconds."""
    start_times = (np.cumsum([0, *durations[:-1]]) / RATE).tolist()
    source = FrameSource(
        VideoInfo.from_timestamps(start_times, durations[-1] / RATE),
        lambda indices: (video.Frame(index, start_times[index], logits[index]) for index in indices),
    )
    cropper = SimpleNamespace(crop_config=CropConfig(8, frames=clip_length), crop_faces=crop_stub_faces)
    return DECISION_RULE.build_record(VideoSearch(cropper, lambda faces: None, DECISION_RULE)(source, "auto"))


@given(
    shots=st.lists(st.tuples(st.sampled_from([None, -4, 0, 5]), st.integers(10, 250), st.booleans()), max_size=6),
    clip_length=st.sampled_from([1, 4]),
)
def test_video_and_constant_rate_copy_get_same_verdict_and_segments(shots, clip_length):
    """A shot is a logit, a length, and whether it is stored as one held frame. Bounds agree to a sampling interval."""
    frames = [(-4, 1)] * 10
    for logit, length, is_held in shots:
        frames += [(logit, length)] if is_held else [(logit, 1)] * length
    copied_logits = [logit for logit, duration in frames for _ in range(duration)]
    record = search_stub_video(*zip(*frames, strict=True), clip_length)
    expected = search_stub_video(copied_logits, [1] * len(copied_logits), clip_length)
    for field in ("verdict", "flags", "score", "seconds", "frames"):
        assert record[field] == expected[field]
    assert record["segments"] == [pytest.approx(segment, abs=1.1) for segment in expected["segments"]]


def test_held_fake_frame_is_scored_once_and_is_a_segment_for_its_duration():
    record = search_stub_video([-4] * 50 + [5] + [-4] * 50, [1] * 50 + [250] + [1] * 50)
    assert (record["verdict"], [(entry["start"], entry["end"]) for entry in record["segments"]]) == ("fake", [(2, 12)])
    assert [face["frame"] for face in record["faces"]].count(50) == 1


def test_refinement_does_not_add_another_identity_to_track():
    logits = [-9] * 30 * RATE + [4] * 2 * RATE + [-9] * 28 * RATE
    record = search_stub_video(logits, [1] * len(logits))
    assert all(30 <= face["seconds"] < 32 for face in record["faces"] if face["track"] == 1)
    assert record["tracks"][1]["score"] == pytest.approx(DECISION_RULE.calibration.to_score(4))


def test_slide_of_constant_rate_slide_show_is_a_segment():
    record = search_stub_video([-4, -4, 5, -4, -4], [5 * RATE] * 5)
    assert [(entry["start"], entry["end"]) for entry in record["segments"]] == [(10, 15)]


def test_tracks_follow_identities_across_scene_cut(tmp_path, detector_run, square_faces):
    before_cut, after_cut = create_scene((5, 10, 72), (90, 10, 66)), create_scene((85, 10, 72), (5, 10, 66))
    result = forgery.load_detector(detector_run)(save_video(tmp_path / "a.mp4", [before_cut] * 4 + [after_cut] * 4))
    assert {(face["track"], face["box"][2] - face["box"][0] > 69) for face in result.faces} == {(0, True), (1, False)}


def test_new_identity_at_same_position_starts_new_track(tmp_path, detector_run, square_faces):
    frames = [create_scene((5, 10, 72))] * 4 + [create_scene((5, 10, 72), seed=7)] * 4
    result = forgery.load_detector(detector_run)(save_video(tmp_path / "a.mp4", frames))
    assert [track["frames"] for track in result.tracks] == [4, 4]


def test_face_in_single_frame_gets_no_verdict(tmp_path, detector_run, square_faces):
    frames = [create_scene((5, 10, 72))] + [create_scene()] * 31
    result = forgery.load_detector(detector_run)(save_video(tmp_path / "a.mp4", frames))
    assert "too_few_frames" in result.flags and result.verdict is None


@pytest.fixture
def two_identity_video(tmp_path, real_data_directory):
    paths = [real_data_directory / f"data/grid/{name}.mpg" for name in ("bbaf2n", "brbk7n")]
    frames = [frame.image for path in paths for frame in video.read_frames(path, range(4))]
    return save_video(tmp_path / "cut.mp4", frames)


@pytest.mark.real_data
def test_real_identities_get_separate_tracks(detector_run, two_identity_video):
    assert [track["frames"] for track in forgery.load_detector(detector_run)(two_identity_video).tracks] == [4, 4]


@pytest.mark.real_data
def test_swap_changes_only_first_track(tmp_path, real_data_directory, generators, two_identity_video):
    source = real_data_directory / "data/london/neutral_front/001_03.jpg"
    forgery.load_generators(generators).swap(source, two_identity_video).save(tmp_path / "a.mp4")
    assert [frame.image.any() for frame in video.read_frames(tmp_path / "a.mask.mp4")] == [True] * 4 + [False] * 4
