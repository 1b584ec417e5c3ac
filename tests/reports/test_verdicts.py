import pytest

from forgery.reports.verdicts import Badge

REAL, FAKE = ({"verdict": verdict, "flags": []} for verdict in ("real", "fake"))
SMALL, UNCERTAIN = ({"verdict": None, "flags": [flag]} for flag in ("too_small", "uncertain"))


@pytest.mark.parametrize(
    ("faces", "expected"),
    [
        ([], ("not judged", "not judged")),
        ([SMALL, SMALL], ("not judged", "not judged")),
        ([REAL, REAL], ("real", "real")),
        ([REAL, UNCERTAIN], ("uncertain", "uncertain")),
        ([REAL, SMALL, SMALL], ("1 real, 2 not judged", "not judged")),
        ([SMALL, REAL, FAKE], ("1 fake, 1 real, 1 not judged", "fake")),
    ],
)
def test_badge_accounts_for_every_face(faces, expected):
    assert Badge.from_record({"faces": faces}) == expected
