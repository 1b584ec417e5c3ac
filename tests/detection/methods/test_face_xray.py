import cv2
import numpy as np
import torch

from forgery.detection.methods.face_xray import compute_xray


def test_xray_matches_opencv_reference():
    mask = cv2.circle(np.zeros((32, 32), np.float32), (14, 18), 8, 1, -1)
    blurred = cv2.GaussianBlur(mask, (5, 5), 1.1)
    np.testing.assert_allclose(compute_xray(torch.tensor(mask)[None])[0], 4 * blurred * (1 - blurred), atol=1e-5)
