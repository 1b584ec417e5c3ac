from dataclasses import replace

import cv2
import numpy as np
import pytest

from forgery.data.sample.rendering import SceneConfig, SyntheticIdentity, render_portrait
from forgery.faces.landmark_indices import LIP_GAP, measure_opening
from forgery.faces.morphable import Pose
from forgery.faces.reconstruct import Reconstructor
from forgery.generation.inference.pipeline import Motion, Pipeline
from tests.synthetic_faces import get_centroid_pixel, reconstruct_face, render_frontal_face


@pytest.fixture(scope="module")
def pipeline(generators):
    return Pipeline(generators)


def create_face(pipeline, seed, **expression_weights):
    image, landmarks = render_frontal_face(pipeline.reconstructor.model, seed, **expression_weights)
    return reconstruct_face(pipeline.reconstructor, image, landmarks)


@pytest.mark.parametrize("seed", range(3))
def test_swap_has_source_shape_and_target_lip_opening(pipeline, seed):
    source, target = create_face(pipeline, seed, jawOpen=0.3), create_face(pipeline, seed + 10, jawOpen=0.3)
    # Red and green encode each pixel's x and y, so the warped image shows where it was sampled.
    coordinate_image = np.dstack([*np.mgrid[:192, :192][::-1], np.zeros((192, 192))]).astype(np.float32) / 500 + 0.3
    [swap] = pipeline.prepare_swaps([source], [replace(target, image=coordinate_image)])
    original, reshaped = target.rendering.landmarks, swap.target.rendering.landmarks
    assert np.array_equal(swap.target.parameters.identity, source.parameters.identity)
    assert measure_opening(reshaped, LIP_GAP) == pytest.approx(measure_opening(original, LIP_GAP), abs=0.1)
    origins = cv2.remap(swap.target.image, reshaped[None, 27:].astype(np.float32), None, cv2.INTER_LINEAR)[0, :, :2]
    assert np.abs(500 * (origins - 0.3) - original[27:]).mean() < 0.3 * np.abs(reshaped - original)[27:].mean()


@pytest.fixture(scope="module")
def open_mouth(pipeline, model):
    """Return a face with an open mouth, and the colour of its oral cavity."""
    image, landmarks = render_frontal_face(model, 1, jawOpen=0.5)
    face = reconstruct_face(pipeline.reconstructor, image, landmarks)
    return face, get_centroid_pixel(face.image, landmarks[[62, 66]])


def test_swap_keeps_target_inner_mouth(pipeline, open_mouth):
    target, expected = open_mouth
    [swap] = pipeline.prepare_swaps([create_face(pipeline, 2)], [target])
    [forged] = pipeline.blend_swaps([swap], "paste")
    assert get_centroid_pixel(forged.image, swap.target.rendering.landmarks[[62, 66]]) == pytest.approx(
        expected, abs=0.03
    )


def test_reenactment_copies_driver_inner_mouth(pipeline, model, open_mouth):
    driver, expected = open_mouth
    source = create_face(pipeline, 2)
    parameters = source.parameters.transfer_motion(driver.parameters)
    results = pipeline.reenact_faces([source] * 2, [Motion(parameters, driver), Motion(parameters)])
    inner_lips = model.project_landmarks(parameters)[[62, 66]]
    error_with_driver, error_without_driver = (
        np.abs(get_centroid_pixel(result.image, inner_lips) - expected).mean() for result in results
    )
    assert error_with_driver < 0.4 * error_without_driver  # not 0, as the mouth takes the source's lip colour


def test_targets_do_not_evict_resized_source_from_cache(generators, monkeypatch):
    resized_parameters = []
    resize_face = Reconstructor.resize_face

    def record_resize(self, face, size):
        if size != len(face.image):
            resized_parameters.append(face.parameters)
        return resize_face(self, face, size)

    monkeypatch.setattr(Reconstructor, "resize_face", record_resize)
    pipeline = Pipeline(generators)
    source, target = create_face(pipeline, 0), create_face(pipeline, 1)
    for target_count in (1, 9):
        pipeline.prepare_swaps([source] * target_count, [replace(target) for _ in range(target_count)])
    assert sum(parameters is source.parameters for parameters in resized_parameters) == 1


def sample_striped_identity(model, rng, axis):
    """Return an identity whose skin texture varies sinusoidally along `axis`."""
    identity = SyntheticIdentity.sample(model, rng)
    stripes = 1 + 0.2 * np.sin(np.indices(identity.skin_texture.shape, np.float32)[axis] / 3)
    return replace(identity, skin_texture=identity.skin_texture * stripes)


def render_scene(pipeline, identity, scene):
    image = render_portrait(pipeline.reconstructor.model, identity, scene)[0].clip(0, 255).astype(np.float32) / 255
    return pipeline.reconstructor.build_face(image, scene.to_face_parameters(identity))


@pytest.mark.parametrize("seed", range(3))
def test_swap_transfers_source_texture(pipeline, model, seed):
    """The reference is a rendering of the source identity in the target's scene."""
    rng = np.random.default_rng(seed)
    source_identity, target_identity = (sample_striped_identity(model, rng, axis) for axis in (0, 1))
    source_scene, target_scene = (
        replace(SceneConfig.sample(model, rng), pose=Pose(7, np.array([96, 100]), yaw=yaw)) for yaw in (-10, 10)
    )
    source = render_scene(pipeline, source_identity, source_scene)
    target = render_scene(pipeline, target_identity, target_scene)
    expected = render_scene(pipeline, source_identity, target_scene)
    result, mask = pipeline.swap_face(source, target).composite_onto_crop(target)
    skin_mask = mask & expected.rendering.skin

    def compute_texture_correlation(image):
        grey_images = [pixels.mean(axis=2) for pixels in (image, expected.image)]
        textures = [(grey - cv2.GaussianBlur(grey, (0, 0), 4))[skin_mask] for grey in grey_images]
        return np.corrcoef(textures)[0, 1]

    noisy_target = target.image + mask[..., None] * rng.normal(0, 0.1, target.image.shape)
    assert compute_texture_correlation(result) > 0.7
    for control in (target.image, noisy_target, source.image):
        assert compute_texture_correlation(control) < 0.5
