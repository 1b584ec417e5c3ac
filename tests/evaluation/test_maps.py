import cv2
import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

from forgery.evaluation.maps import compute_pixel_metrics


@pytest.mark.parametrize("map_size", [4, 32])
def test_pixel_metrics_match_scikit_learn(map_size):
    rng = np.random.default_rng(0)
    maps = rng.integers(0, 9, (3, 1, map_size, map_size)).astype(np.float32) / 8  # many ties, exact in float32
    masks = (rng.random((3, 32, 32)) < 0.3).astype(np.uint8) * 255
    actual = compute_pixel_metrics(torch.tensor(maps), torch.tensor(masks))
    for index in range(3):
        pixels, is_forged = cv2.resize(maps[index, 0], (32, 32)).ravel(), masks[index].ravel() > 0
        expected = {
            "pixel_auc": roc_auc_score(is_forged, pixels),
            "pixel_ap": average_precision_score(is_forged, pixels),
            "pixel_f1": f1_score(is_forged, pixels > 0.5),
        }
        assert {name: float(values[index]) for name, values in actual.items()} == pytest.approx(expected, abs=1e-6)


def test_pixel_metrics_are_undefined_for_uniform_masks():
    masks = torch.tensor([0, 255], dtype=torch.uint8)[:, None, None].expand(2, 8, 8)
    assert all(values.isnan().all() for values in compute_pixel_metrics(torch.rand(2, 1, 4, 4), masks).values())
