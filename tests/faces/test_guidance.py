import numpy as np
import pytest

from forgery.faces.guidance import compute_colour_map, render_face
from forgery.faces.morphable import EYE, MOUTH, NOSE, FaceParameters, Pose
from tests.synthetic_faces import get_centroid_pixel


@pytest.fixture(scope="module")
def rendering(model):
    expression = 0.5 * (np.array(model.expression_names) == "jawOpen")
    face = FaceParameters(Pose(6, np.array([64, 64])), np.zeros(len(model.identity)), expression)
    return render_face(model, face, 128)


def test_pncc_encodes_z_y_x_as_rgb(rendering):
    red, green, blue = np.array([get_centroid_pixel(rendering.pncc, point[None]) for point in rendering.landmarks]).T
    assert red[30] > 0.95
    assert green[27] > green[33]
    assert blue[26] > 0.8 > 0.2 > blue[17]


@pytest.mark.parametrize(("indices", "region"), [([37, 40], EYE), ([30], NOSE), ([51, 62], MOUTH)])
def test_segments_label_facial_components(rendering, indices, region):
    assert get_centroid_pixel(rendering.segments, rendering.landmarks[indices]) == 1 + region


def test_open_mouth_is_inside_mask_and_black_in_pncc(rendering):
    inner_lips = rendering.landmarks[[62, 66]]
    assert get_centroid_pixel(rendering.mask, inner_lips) and not get_centroid_pixel(rendering.pncc, inner_lips).any()


def test_flipped_rendering_matches_rendering_at_opposite_yaw(model):
    identity, expression = np.zeros(len(model.identity)), np.zeros(len(model.expression))
    left, right = (
        render_face(
            model, FaceParameters(Pose(6, np.array([64 + 5 * sign, 64]), 8, 30 * sign), identity, expression), 128
        )
        for sign in (-1, 1)
    )
    flipped = left.flip_horizontally()
    assert np.abs(flipped.pncc - right.pncc).mean() < 0.002
    assert (flipped.segments != right.segments).mean() < 0.01
    assert np.abs(flipped.landmarks - right.landmarks).mean() < 0.2


def test_parsing_map_labels_inner_mouth(rendering):
    assert get_centroid_pixel(rendering.get_guide("parsing"), rendering.landmarks[[62, 66]]).tolist() == [0, 1, 1]


def test_colour_map_fills_components_with_skin_colour(rendering):
    image = np.where(rendering.skin[..., None], np.float32([0.8, 0.6, 0.5]), np.float32(1))
    assert np.allclose(compute_colour_map(image, rendering), rendering.mask[..., None] * [0.8, 0.6, 0.5])
