"""Tests of `DecisionRule` on synthetic logits, without a model."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forgery.detection.calibration import Calibration
from forgery.inference.decisions import DecisionRule
from forgery.inference.prediction import FaceObservation, Prediction

DECISION_RULE = DecisionRule(Calibration(1, 0, 0.02, 0.85, None, 0.1, 0.2, tail=0.6))


def create_face(logit, flags=(), frame=None, track=0, generated=None):
    box = np.array([0, 0, 99, 99.0])
    return FaceObservation(
        box, box, 0, {}, list(flags), box, frame, (frame or 0) / 6, track, logit=logit, generated=generated
    )


def create_video(*tracks):
    """Return a video prediction. Each of `tracks` is a sequence of logits, sampled at 6 frames per second."""
    faces = [
        create_face(logit, frame=index, track=track)
        for track, logits in enumerate(tracks)
        for index, logit in enumerate(logits)
    ]
    return Prediction(faces, frame_count=max(map(len, tracks)), seconds=max(map(len, tracks)) / 6)


def test_logit_determines_verdict_flags_and_kind():
    records = [
        DECISION_RULE.build_record(Prediction([create_face(logit, generated=logit - 4)])) for logit in (-2, 0, 3, 5)
    ]
    assert [(record["verdict"], record["flags"], record["kind"]) for record in records] == [
        ("real", [], None),
        (None, ["uncertain"], None),
        ("fake", [], "edited"),
        ("fake", [], "generated"),
    ]


@given(st.lists(st.tuples(st.floats(-6, 6), st.booleans()), min_size=1, max_size=5))
def test_image_verdict_is_consistent_with_face_verdicts(faces):
    record = DECISION_RULE.build_record(
        Prediction([create_face(logit, ["too_small"] * is_flagged) for logit, is_flagged in faces])
    )
    verdicts = [entry["verdict"] for entry in record["faces"]]
    assert (record["verdict"] == "fake") == ("fake" in verdicts)
    if record["verdict"] == "real":
        assert all(entry["score"] <= 0.85 and entry["flags"] != ["uncertain"] for entry in record["faces"])


@given(st.lists(st.lists(st.floats(-6, 6), min_size=1, max_size=12), min_size=1, max_size=3))
def test_video_verdict_is_consistent_with_segments_and_tracks(tracks):
    record = DECISION_RULE.build_record(create_video(*tracks))
    assert (record["verdict"] == "fake") == bool(record["segments"])
    if record["verdict"] == "real":
        assert all(entry["verdict"] != "fake" for entry in record["faces"] + record["tracks"])
        assert all(entry["score"] <= 0.85 for entry in record["tracks"])


def test_short_fake_segment_is_detected():
    record = DECISION_RULE.build_record(create_video([-3] * 14 + [4] * 4 + [-3] * 14))
    assert record["verdict"] == "fake" and record["score"] > 0.9
    assert [(entry["track"], entry["start"], entry["end"]) for entry in record["segments"]] == [(0, 2.333, 2.833)]


def get_segment_bounds(record):
    return [(entry["start"], entry["end"]) for entry in record["segments"]]


def test_segment_ends_where_score_falls():
    record = DECISION_RULE.build_record(create_video([12] * 6 + [-2] * 3 + [12] * 4))
    assert get_segment_bounds(record) == [(0, 0.833), (1.5, 2)]


def test_segment_ends_where_identity_leaves():
    faces = [create_face(4, frame=index) for index in [*range(7), *range(18, 25)]]
    prediction = Prediction(faces, frame_count=25, sample_times=[index / 6 for index in range(25)])
    assert get_segment_bounds(DECISION_RULE.build_record(prediction)) == [(0, 1), (3, 4)]


def test_segment_continues_across_one_missed_detection():
    faces = [create_face(4, frame=index) for index in range(13) if index != 6]
    prediction = Prediction(faces, frame_count=13, sample_times=[index / 6 for index in range(13)])
    assert get_segment_bounds(DECISION_RULE.build_record(prediction)) == [(0, 2)]


@pytest.mark.parametrize(
    ("sample_count", "run_length", "verdict"), [(32, 7, None), (32, 8, "fake"), (128, 15, None), (128, 16, "fake")]
)
def test_long_run_above_threshold_is_fake_without_being_an_outlier(sample_count, run_length, verdict):
    record = DECISION_RULE.build_record(create_video([2.5] * run_length + [1] * (sample_count - run_length)))
    assert (record["verdict"], len(record["segments"])) == (verdict, verdict == "fake")


def test_single_outlier_frame_is_ignored():
    assert DECISION_RULE.build_record(create_video([-3] * 14 + [4] + [-3] * 14))["verdict"] == "real"


def test_outlier_segment_below_fake_threshold_is_uncertain():
    record = DECISION_RULE.build_record(create_video([-4] * 14 + [1.5] * 4 + [-4] * 14))
    assert (record["verdict"], record["flags"], record["segments"]) == (None, ["uncertain"], [])


def test_short_fake_track_overrides_long_real_track():
    assert DECISION_RULE.build_record(create_video([-6] * 32, [4] * 5))["verdict"] == "fake"


def test_suspect_track_with_too_few_frames_withholds_verdict():
    record = DECISION_RULE.build_record(create_video([-6] * 32, [4] * 2))
    assert (record["verdict"], record["flags"]) == (None, ["too_few_frames"]) and record["score"] > 0.9


@pytest.mark.parametrize(("face_count", "frame_count"), [(1, 0), (12, 0), (1, 32), (3, 32), (1, 600)])
def test_false_alarm_rate_holds_per_file(face_count, frame_count):
    """Logits are logistic with scale 0.6 between identities, and with scale 0.3 within a track."""
    rng = np.random.default_rng(0)
    rule = DecisionRule(Calibration().fit_fake_threshold(rng.logistic(-2, 0.6, 5000), 0.05, 5000))

    def sample_real_file():
        identity_logits = rng.logistic(-2, 0.6, face_count)
        if frame_count:
            return create_video(*(logit + rng.logistic(0, 0.3, frame_count) for logit in identity_logits))
        return Prediction(list(map(create_face, identity_logits)))

    file_count = 60 if frame_count > 100 else 600
    false_alarm_count = sum(rule.build_record(sample_real_file())["verdict"] == "fake" for _ in range(file_count))
    assert false_alarm_count <= 0.05 * file_count + 2 * (0.05 * file_count) ** 0.5
