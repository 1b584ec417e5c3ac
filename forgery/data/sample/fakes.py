"""Rendering of one identity's real and fake images for the sample dataset."""

from dataclasses import asdict, replace

import cv2
import numpy as np

from forgery.data.listing import Item
from forgery.data.sample.rendering import (
    IMAGE_SIZE,
    SceneConfig,
    SyntheticIdentity,
    compute_texture_coordinates,
    paint_region,
    render_portrait,
)
from forgery.faces import landmark_indices
from forgery.faces.morphable import FaceModel, FaceParameters
from forgery.media.images import write_image

ATTRIBUTE_LANDMARKS = [np.r_[4:13, 33], np.r_[17:27, 28, 36:48], landmark_indices.LIPS]  # beard, glasses, lipstick


def render_pairs(model: FaceModel, pairs: list[tuple[Item, Item]], rng: np.random.Generator) -> None:
    identity = SyntheticIdentity.sample(model, rng)
    for real, fake in pairs:
        scene = SceneConfig.sample(model, rng)
        image = render_portrait(model, identity, scene)[0]
        _save_image(real, image + scene.noise)
        _save_ground_truth(real, model, scene.to_face_parameters(identity))
        if fake.kind == "entire_synthesis":
            generated_identity = SyntheticIdentity.sample(model, rng)
            scene = SceneConfig.sample(model, rng)
            generated = render_portrait(model, generated_identity, scene)[0]
            _save_image(fake, _add_generator_artefacts(generated) + scene.noise)
            _save_ground_truth(fake, model, scene.to_face_parameters(generated_identity))
        else:
            edited = render_portrait(model, *_sample_edit(fake.kind, model, identity, scene, rng))[0]
            is_changed = (np.abs(edited - image).mean(axis=2) > 12).astype(np.float32)
            alpha = cv2.GaussianBlur(cv2.dilate(is_changed, np.ones((5, 5))), (0, 0), 1)[..., None]
            _save_image(fake, image + alpha * (_add_generator_artefacts(edited) - image) + scene.noise)


def _sample_edit(
    fake_type: str, model: FaceModel, identity: SyntheticIdentity, scene: SceneConfig, rng: np.random.Generator
) -> tuple[SyntheticIdentity, SceneConfig]:
    if fake_type == "identity_swap":  # a new donor, so that the fake does not link two identities of the dataset
        donors = [SyntheticIdentity.sample(model, rng) for _ in range(3)]
        donor = max(donors, key=lambda candidate: np.abs(candidate.skin_colour - identity.skin_colour).sum())
        return replace(identity, skin_texture=donor.skin_texture, fill_texture=donor.fill_texture), scene
    if fake_type == "expression_swap":
        candidates = [scene.resample_expression(model, rng) for _ in range(8)]
        displacements = [
            np.abs(np.tensordot(candidate.expression - scene.expression, model.expression, 1)).sum()
            for candidate in candidates
        ]
        return identity, candidates[np.argmax(displacements)]
    landmarks = compute_texture_coordinates(model)[model.landmarks68]
    outline = landmarks[ATTRIBUTE_LANDMARKS[rng.integers(len(ATTRIBUTE_LANDMARKS))]]
    colour = (identity.skin_colour.mean() + rng.choice([110, 146])) % 256 + rng.normal(0, 25, 3)
    texture = paint_region(identity.skin_texture, outline + 0.25 * (outline - outline.mean(axis=0)), colour, 2)
    return replace(identity, skin_texture=texture), scene


def _add_generator_artefacts(image: np.ndarray) -> np.ndarray:
    """Return `image` with the artefacts of a weak generator: reduced resolution and an upsampling grid."""
    coarse = cv2.resize(image, (IMAGE_SIZE // 2, IMAGE_SIZE // 2), interpolation=cv2.INTER_AREA)
    wave = np.sin(2 * np.pi * np.arange(IMAGE_SIZE) / 5)
    return cv2.resize(coarse, (IMAGE_SIZE, IMAGE_SIZE)) + 7 * (wave[:, None] + wave)[..., None]


def _save_image(item: Item, image: np.ndarray) -> None:
    write_image(item.path, image.clip(0, 255).round().astype(np.uint8), synthetic=True)


def _save_ground_truth(item: Item, model: FaceModel, parameters: FaceParameters) -> None:
    assert item.landmarks
    item.landmarks.parent.mkdir(exist_ok=True)
    np.save(item.landmarks, model.project_landmarks(parameters))
    np.savez(
        item.landmarks.with_suffix(".npz"),
        identity=parameters.identity,
        expression=parameters.expression,
        **asdict(parameters.pose),
    )
