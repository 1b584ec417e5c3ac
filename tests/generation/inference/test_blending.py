import numpy as np
import pytest

from forgery.evaluation import synthesis
from forgery.generation.inference.blending import BASELINES
from tests.synthetic_media import create_texture


@pytest.mark.parametrize("name", BASELINES)
def test_baseline_recolours_inside_mask_and_keeps_face_texture(name):
    mask = np.zeros((64, 64), bool)
    mask[10:51, 20:64] = True
    target = 0.6 + create_texture(0) / np.float32(2550)
    face = (0.1 + create_texture(1) / np.float32(1275)) * mask[..., None]
    result = BASELINES[name](face, target, mask)
    assert np.array_equal(result[~mask], target[~mask])
    assert (synthesis.compute_skin_colour_error(result, target, mask) < 6) == (name != "paste")
    assert np.corrcoef(result[16:45, 26:58].sum(axis=2).ravel(), face[16:45, 26:58].sum(axis=2).ravel())[0, 1] > 0.5
