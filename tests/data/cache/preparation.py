from forgery.data.cache.prepare import prepare_crops
from forgery.data.readers import folder
from tests.helpers import PRECROPPED_CONFIG


def prepare_directory(root, crop_config=PRECROPPED_CONFIG, workers=1):
    return prepare_crops([folder.read(str(root))], crop_config, 4, workers)
