import numpy as np
import pytest

from forgery.data.dataset import SampleDataset
from forgery.data.pseudo_fakes.regenerated import LipSyncs, OneShotSwaps, TalkingHeads
from forgery.data.pseudo_fakes.source import Donors


@pytest.mark.parametrize(
    ("source", "covers_eyes"), [(OneShotSwaps(), True), (LipSyncs(), False), (TalkingHeads(), True)], ids=repr
)
def test_regenerated_fake_covers_mouth_and_changes_only_masked_pixels(sample_crops, source, covers_eyes):
    dataset = SampleDataset(sample_crops)
    face, donors = dataset.crops[0], Donors(dataset.crops, dataset.real_rows, dataset.identities, 0)
    x, y = face.landmarks.astype(int).T
    for seed in range(10):
        image, mask, _ = source(face, donors, np.random.default_rng(seed))
        assert np.array_equal(image[mask == 0], face.image[mask == 0]) and (image != face.image).any()
        assert mask[y[62], x[62]] > 0.9 and (mask[y[37], x[37]] > 0.5) == covers_eyes
