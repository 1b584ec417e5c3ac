import cv2
import numpy as np
import pytest

from forgery.detection.out_of_distribution import OutOfDistribution, _compute_row_medians, compute_texture_features
from tests.synthetic_media import create_texture


@pytest.mark.parametrize(("colour_count", "is_grey_outlier"), [(80, True), (40, False)])
def test_greyscale_face_is_outlier_unless_reference_has_greyscale(colour_count, is_grey_outlier):
    colour_images = [create_texture(seed) for seed in range(80)]
    grey_images = [cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB) for image in colour_images]
    reference_images = colour_images[:colour_count] + grey_images[colour_count:]
    distribution = OutOfDistribution.fit(map(compute_texture_features, reference_images))
    assert not distribution.is_outlier(compute_texture_features(colour_images[0]))
    assert distribution.is_outlier(compute_texture_features(grey_images[0])) == is_grey_outlier


@pytest.mark.parametrize("count", [1, 2, 999, 1000])
def test_row_medians_equal_those_of_numpy(count):
    values = np.random.default_rng(0).random((5, count), np.float32)
    np.testing.assert_array_equal(_compute_row_medians(values), np.median(values, axis=1), strict=True)
