import pytest

from forgery.data.albumentations import A
from forgery.detection.datamodule import contains_grey_transform


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (None, False),
        (A.ToGray(), True),
        (A.Compose([A.HorizontalFlip()]), False),
        (A.Compose([A.HorizontalFlip(), A.OneOf([A.ToGray()])]), True),
    ],
)
def test_grey_transform_is_detected_at_any_depth(transform, expected):
    assert contains_grey_transform(transform) == expected
