import cv2
import numpy as np
import pytest

from forgery.data.cache.shards import Crop
from forgery.data.pseudo_fakes.splice import FACIAL_COMPONENTS, select_best_donor, splice_components


def test_splice_changes_only_masked_components(sample_crops):
    face, donor = (sample_crops.filter_rows(sample_crops.manifest.label == 0).open_crops()[row] for row in (0, 8))
    x, y = np.array([face.landmarks[component].mean(axis=0) for component in FACIAL_COMPONENTS]).astype(int).T
    counts = set()
    for seed in range(30):
        fake, mask = splice_components(face, donor, np.random.default_rng(seed))
        assert np.array_equal(fake[mask == 0], face.image[mask == 0]) and (fake != face.image).any()
        counts.add(int((mask[y, x] > 0.9).sum()))
    assert counts == {1, 2, 3, 4}


def test_splice_matches_target_illumination(sample_crops):
    face = sample_crops.open_crops()[0]
    for seed in range(8):
        fake, mask = splice_components(face, face._replace(image=face.image // 2), np.random.default_rng(seed))
        assert fake[mask > 0.9].mean() == pytest.approx(face.image[mask > 0.9].mean(), rel=0.08)


def test_donor_selection_is_invariant_to_rotation_and_scale(sample_crops):
    crops = sample_crops.filter_rows(sample_crops.manifest.label == 0).open_crops()
    image, _, landmarks = crops[5]
    rotation = cv2.getRotationMatrix2D((48, 48), 12, 0.9)
    face = Crop(cv2.warpAffine(image, rotation, (96, 96)), None, cv2.transform(landmarks[None], rotation)[0])
    assert np.array_equal(select_best_donor(face, crops, list(range(len(crops)))).image, image)
