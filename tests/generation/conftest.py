import pytest

from forgery.data.cache.prepare import prepare_crops
from forgery.data.readers import sample
from forgery.faces.crop import CropConfig


@pytest.fixture(scope="session")
def rendered_crops():
    """Return the 48 px crops of 12 rendered identities, with 4 frames each."""
    listing = sample.read(people=12)
    listing.keep_reals()
    return prepare_crops([listing], CropConfig(48, 1.35, "mediapipe", "landmarks"), 1, 1)
