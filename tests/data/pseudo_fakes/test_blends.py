import numpy as np
import pytest

from forgery.data.pseudo_fakes.blends import REGIONS, Blends


@pytest.mark.parametrize("region_name", REGIONS)
def test_self_blend_changes_only_masked_pixels(sample_crops, region_name):
    (image, _, landmarks), blends = sample_crops.open_crops()[0], Blends(0)
    covered_landmarks = {"face": [[30], [36], [54]], "eye": [[37, 44]], "nose": [[30]], "mouth": [[51], [57]]}[
        region_name
    ]
    for seed in range(12):
        fake, mask = blends.create_self_blend(image, landmarks, region_name, np.random.default_rng(seed))
        backgrounds = [image, blends.perturb_image(image, np.random.default_rng(seed))]
        [target] = [candidate for candidate in backgrounds if np.array_equal(fake[mask == 0], candidate[mask == 0])]
        assert (fake != target).any()
        x, y = landmarks.astype(int).T
        assert all(mask[y[points], x[points]].max() > 0.5 for points in covered_landmarks)
        assert region_name == "face" or mask.mean() < 0.12
