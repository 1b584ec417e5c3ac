import pytest

from forgery.data.cache.prepare import prepare_crops
from forgery.data.readers import sample
from forgery.faces.crop import CropConfig


@pytest.fixture(scope="session")
def sample_crops():
    return prepare_crops([sample.read(people=12)], CropConfig(96), None, 1)
