import numpy as np
import pytest

from forgery.data.dataset import SampleDataset
from forgery.data.pseudo_fakes.source import Donors
from forgery.data.pseudo_fakes.swaps import Morphs, Reconstructions, Reenactments, SharpSwaps, Swaps


@pytest.mark.parametrize(
    "source",
    [Swaps(), SharpSwaps(), Morphs(), Reconstructions(), Reenactments()],
    ids=lambda source: type(source).__name__,
)
def test_swap_changes_only_masked_pixels(sample_crops, source):
    dataset = SampleDataset(sample_crops)
    face, donors = dataset.crops[0], Donors(dataset.crops, dataset.real_rows, dataset.identities, 0)
    assert len(donors) == len(dataset.real_rows) - 4  # excludes the identity's 4 frames
    for seed in range(10):
        image, mask, _ = source(face, donors, np.random.default_rng(seed))
        assert np.array_equal(image[mask == 0], face.image[mask == 0]) and 0.02 < mask.mean() < 0.7
        assert np.abs(image.astype(int) - face.image)[mask > 0.9].mean() > 1
