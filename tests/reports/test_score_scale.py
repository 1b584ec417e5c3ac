import pytest

from forgery.reports.score_scale import ScoreScale


def create_scale(score, real_threshold, fake_threshold):
    return ScoreScale.from_record(
        {"faces": [{"score": score}], "thresholds": {"real": real_threshold, "fake": fake_threshold}}
    )


def test_score_is_displayed_on_its_side_of_the_threshold():
    scale = create_scale(0.9771, 0.04, 0.9768)
    assert (scale.format_score(0.9771), scale.format_score(0.9768)) == ("0.9771", "0.9768")


def test_threshold_is_not_displayed_as_one():
    assert create_scale(0.5, 0.04, 0.9998).format_score(0.9998) == "0.9998"


def test_zones_have_equal_length():
    scale = create_scale(0.5, 0.04, 0.98)
    assert list(map(scale.to_percent, (0, 0.04, 0.98, 1))) == [0, 33.33, 66.67, 100]


@pytest.mark.parametrize(
    ("thresholds", "expected"),
    [((None, None), ["no verdict"]), ((None, 0.9), ["uncertain", "fake"]), ((0.4, 0.4), ["real", "fake"])],
)
def test_unreachable_verdicts_have_no_zone(thresholds, expected):
    assert [zone.name for zone in create_scale(0.5, *thresholds).zones] == expected
