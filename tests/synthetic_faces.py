"""Rendered faces with known parameters, for the tests of `faces` and `generation`."""

from dataclasses import replace

import numpy as np

from forgery.data.sample.rendering import SceneConfig, SyntheticIdentity, render_portrait
from forgery.faces.morphable import FaceParameters, Pose


def sample_face_parameters(model, rng):
    scene = SceneConfig.sample(model, rng)
    return FaceParameters(scene.pose, rng.normal(size=len(model.identity)), scene.expression)


def render_frontal_face(model, seed, **expression_weights):
    """Return a 192 px image and its true landmarks. Each keyword sets the expressions whose name contains it."""
    rng = np.random.default_rng(seed)
    identity = SyntheticIdentity.sample(model, rng)
    expression = np.array(
        [sum(weight for key, weight in expression_weights.items() if key in name) for name in model.expression_names]
    )
    scene = replace(SceneConfig.sample(model, rng), pose=Pose(7, np.array([96, 100])), expression=expression)
    image = render_portrait(model, identity, scene)[0].clip(0, 255).astype(np.uint8)
    return image, model.project_landmarks(scene.to_face_parameters(identity))


def reconstruct_face(reconstructor, image, landmarks):
    return reconstructor([image], [landmarks])[0]


def get_centroid_pixel(image, points):
    column, row = points.mean(axis=0).astype(int)
    return image[row, column]
