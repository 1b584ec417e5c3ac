import pytest

from forgery.data.robustness import build_degradations
from forgery.errors import UserError


@pytest.mark.parametrize(
    "robustness", [{"jpg": [50]}, {"blur_sigma": []}, {"downscale_ratio": [0]}, {"mine": {"levels": [1]}}]
)
def test_invalid_degradation_is_rejected(robustness):
    with pytest.raises(UserError, match=f"detector.robustness.{next(iter(robustness))}"):
        build_degradations(robustness, 32)
