from forgery.reports.score_scale import ScoreScale
from forgery.viewer.descriptions import describe_record, describe_thresholds


def test_unmeasured_real_threshold_is_explained_and_not_stated():
    face = {"score": 0.01, "verdict": None, "flags": ["uncertain"]}
    record = {"status": "ok", "faces": [face], "thresholds": {"real": 0.0, "fake": 0.9}}
    assert describe_thresholds(record, ScoreScale.from_record(record)).endswith("is called fake above 0.900.")
    assert "has not been set up to call faces real" in describe_record(record)
