import cv2

from forgery.faces.reconstruct import Reconstructor
from forgery.generation.inference.postprocess import remove_forehead_hair
from tests.synthetic_faces import get_centroid_pixel, reconstruct_face, render_frontal_face


def test_forehead_hair_is_removed_and_beard_is_kept(model):
    image, landmarks = render_frontal_face(model, 0)
    forehead, chin = landmarks[27] + 0.42 * (landmarks[27] - landmarks[8]), landmarks[[8, 57]].mean(axis=0)
    for centre in (forehead, chin):
        cv2.circle(image, centre.astype(int), 6, (10, 8, 5), -1)
    result = remove_forehead_hair(reconstruct_face(Reconstructor(), image, landmarks)).image
    assert get_centroid_pixel(result, chin[None]).max() < 0.05
    assert get_centroid_pixel(result, forehead[None]).max() > 0.2
