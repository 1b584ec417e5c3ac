from dataclasses import replace

import numpy as np
import pytest

from forgery.data.sample.rendering import SceneConfig, SyntheticIdentity, render_portrait, sample_smooth_noise
from forgery.faces.reconstruct import Reconstructor
from forgery.faces.warp import apply_flow, compute_outline_flow, warp_face
from tests.synthetic_faces import sample_face_parameters


def test_warp_approximates_rendering_at_target_yaw(model):
    rng = np.random.default_rng(4)
    identity = SyntheticIdentity.sample(model, rng)
    unlit_scene = replace(SceneConfig.sample(model, rng), light_direction=np.zeros(3))

    def render_at_yaw(yaw):
        scene = replace(unlit_scene, pose=replace(unlit_scene.pose, yaw=yaw))
        image = render_portrait(model, identity, scene)[0].astype(np.float32) / 255
        return Reconstructor().build_face(image, scene.to_face_parameters(identity))

    source, target = render_at_yaw(-35), render_at_yaw(35)
    mask = target.rendering.mask
    warped_error = np.abs(warp_face(model, source, target.parameters)[..., :3] - target.image)[mask].mean()
    assert warped_error < 0.25 * np.abs(source.image - target.image)[mask].mean()


def test_warp_of_flipped_faces_equals_flipped_warp(model):
    rng = np.random.default_rng(0)
    image = sample_smooth_noise(rng, 20, 192).clip(0, 1)
    source, target = (Reconstructor().build_face(image, sample_face_parameters(model, rng)) for _ in range(2))
    expected = warp_face(model, source, target.parameters)[:, ::-1]
    warped = warp_face(model, source.flip_horizontally(), target.flip_horizontally().parameters)
    assert np.abs(warped - expected).mean() < 1e-3


@pytest.fixture
def masks():
    y, x = np.mgrid[:96, :96]
    return np.hypot(x - 48, y - 48) < 22, np.hypot((x - 56) / 0.8, y - 45) < 22


def test_outline_flow_maps_source_mask_to_target_mask(masks):
    source_mask, target_mask = masks
    warped_mask = apply_flow(source_mask.astype(np.float32), compute_outline_flow(*masks)) > 0.5
    assert (warped_mask != target_mask).sum() < 0.1 * (source_mask != target_mask).sum()


def test_outline_flow_is_zero_at_crop_border(masks):
    flow = compute_outline_flow(*masks)
    assert not flow[[0, -1]].any() and not flow[:, [0, -1]].any()
