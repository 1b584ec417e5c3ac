import cv2
import numpy as np
import pytest

from forgery.faces.occluders import segment_occluders
from forgery.faces.reconstruct import Reconstructor
from tests.synthetic_faces import reconstruct_face, render_frontal_face


@pytest.mark.parametrize("seed", range(3))
def test_unoccluded_face_has_no_occluders(model, seed):
    face = reconstruct_face(Reconstructor(), *render_frontal_face(model, seed))
    assert segment_occluders(face)[face.rendering.mask].mean() < 0.03


@pytest.mark.parametrize("colour", [(20, 40, 160), (12, 12, 12), (40, 170, 60)])
@pytest.mark.parametrize("seed", range(3))
def test_coloured_disc_is_segmented_as_occluder(model, seed, colour):
    image, landmarks = render_frontal_face(model, seed)
    disc = cv2.circle(np.zeros(image.shape[:2], np.uint8), landmarks[54].astype(int), 14, 1, -1) > 0
    face = reconstruct_face(Reconstructor(), np.where(disc[..., None], np.uint8(colour), image), landmarks)
    assert segment_occluders(face)[disc].mean() > 0.95
