import cv2
import numpy as np
import pytest

from forgery.faces.yunet import YuNet
from forgery.hub.assets import YUNET
from forgery.media.images import read_image


@pytest.mark.real_data
def test_yunet_matches_opencv_implementation(real_data_directory):
    yunet, paths = YuNet(), sorted((real_data_directory / "data/london").glob("*/00*.jpg"))[::7]
    for index, path in enumerate(paths):
        two_faces = np.hstack([read_image(path), read_image(paths[index - 1])])
        image = cv2.resize(two_faces, (150 + 37 * index, 90 + 17 * index))
        reference = cv2.FaceDetectorYN.create(str(YUNET.fetch()), "", image.shape[1::-1], 0.6)
        np.testing.assert_allclose(yunet(image), reference.detect(image[..., ::-1].copy())[1], atol=0.01)
