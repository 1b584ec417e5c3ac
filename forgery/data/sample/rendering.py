"""Portraits of synthetic identities, rendered from the embedded morphable model."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
import pandas as pd

from forgery.faces import landmark_indices
from forgery.faces.guidance import fill_hull
from forgery.faces.morphable import FaceModel, FaceParameters, Pose
from forgery.faces.raster import rasterise_mesh

IMAGE_SIZE = 192
TEXTURE_SIZE = 192
EXPRESSIONS = [  # (blendshape name pattern, maximum weight)
    ("mouthSmile", 0.9),
    ("jawOpen", 0.45),
    ("brow(Inner|Outer)Up", 1),
    ("eyeBlink", 0.5),
    ("mouthPucker", 0.7),
]


def sample_smooth_noise(rng: np.random.Generator, grid_size: int, size: int, channel_count: int = 3) -> np.ndarray:
    coarse = rng.normal(size=(grid_size, grid_size, channel_count)).astype(np.float32)
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC).reshape(size, size, channel_count)


def compute_texture_coordinates(model: FaceModel) -> np.ndarray:
    """Return the texture coordinates of each vertex of `model`: the frontal projection of the mean face."""
    return model.ncc[:, [2, 1]] * [TEXTURE_SIZE, -TEXTURE_SIZE] + [0, TEXTURE_SIZE]


def paint_region(texture: np.ndarray, points: np.ndarray, colour: np.ndarray, blur_sigma: float = 1) -> np.ndarray:
    alpha = np.zeros(texture.shape[:2], np.float32)
    fill_hull(alpha, points, (1,))
    alpha = cv2.GaussianBlur(alpha, (0, 0), blur_sigma)[..., None]
    return (texture * (1 - alpha) + colour * alpha).astype(np.float32)


@dataclass(frozen=True)
class SyntheticIdentity:
    shape_coefficients: np.ndarray
    skin_colour: np.ndarray
    hair_colour: np.ndarray
    skin_texture: np.ndarray
    fill_texture: np.ndarray  # for the eyes and the mouth interior

    @classmethod
    def sample(cls, model: FaceModel, rng: np.random.Generator) -> Self:
        landmarks = compute_texture_coordinates(model)[model.landmarks68]
        darkness = rng.random()
        skin_colour = (
            np.array([245, 205, 180]) * (1 - darkness) + np.array([115, 75, 55]) * darkness + rng.normal(0, 5, 3)
        )
        hair_colour = np.array([200, 155, 95]) * rng.uniform(0.3, 1) ** 2 + rng.normal(0, 6, 3)
        skin_texture = skin_colour * (
            1 + 0.03 * sample_smooth_noise(rng, 6, TEXTURE_SIZE) + 0.025 * sample_smooth_noise(rng, 60, TEXTURE_SIZE, 1)
        )
        skin_texture = paint_region(
            skin_texture, landmarks[landmark_indices.LIPS], skin_colour * [0.9, rng.uniform(0.55, 0.75), 0.7], 1.5
        )
        for brow in (landmark_indices.LEFT_BROW, landmark_indices.RIGHT_BROW):
            skin_texture = paint_region(
                skin_texture, np.r_[landmarks[brow], landmarks[brow] - [0, 3]], hair_colour * 0.7, rng.uniform(1.2, 2.5)
            )
        fill_texture = np.full_like(skin_texture, 230)
        fill_texture[int(landmarks[33, 1]) :] = 70, 25, 30
        iris_colour = rng.uniform([30, 35, 20], [110, 120, 140]).tolist()
        for eye in (landmark_indices.LEFT_EYE, landmark_indices.RIGHT_EYE):
            for radius, colour in [(7, iris_colour), (3, (10, 10, 10))]:
                cv2.circle(fill_texture, landmarks[eye].mean(axis=0).round().astype(int), radius, colour, -1)
        return cls(0.8 * rng.normal(size=len(model.identity)), skin_colour, hair_colour, skin_texture, fill_texture)


@dataclass(frozen=True)
class SceneConfig:
    """All rendering parameters of a portrait except the identity."""

    pose: Pose
    expression: np.ndarray
    light_direction: np.ndarray
    background: np.ndarray
    noise: np.ndarray

    @classmethod
    def sample(cls, model: FaceModel, rng: np.random.Generator) -> Self:
        translation = IMAGE_SIZE / 2 + rng.uniform(-6, 6, 2) + [0, 8]
        pose = Pose(rng.uniform(5.4, 6.4), translation, rng.normal(0, 7), rng.uniform(-40, 40), rng.normal(0, 5))
        light_direction = np.array([*rng.uniform(-0.6, 0.6, 2), 1])
        background = rng.uniform(60, 200) + rng.normal(0, 20, 3) + 16 * sample_smooth_noise(rng, 5, IMAGE_SIZE)
        noise = rng.normal(0, rng.uniform(1, 4), (IMAGE_SIZE, IMAGE_SIZE, 3))
        light_direction *= rng.uniform(0.8, 1.05) / np.linalg.norm(light_direction)
        return cls(pose, np.zeros(0), light_direction, background, noise).resample_expression(model, rng)

    def resample_expression(self, model: FaceModel, rng: np.random.Generator) -> Self:
        names = pd.Series(model.expression_names)
        weights = [
            names.str.match(name).to_numpy() * max_weight * max(rng.uniform(-1, 1), 0)
            for name, max_weight in EXPRESSIONS
        ]
        return replace(self, expression=np.sum(weights, axis=0))

    def to_face_parameters(self, identity: SyntheticIdentity) -> FaceParameters:
        return FaceParameters(self.pose, identity.shape_coefficients, self.expression)


def render_portrait(model: FaceModel, identity: SyntheticIdentity, scene: SceneConfig) -> tuple[np.ndarray, np.ndarray]:
    """Return the float image of `identity` in `scene`, without `scene.noise`, and the face mask."""
    shape = model.compute_shape(scene.to_face_parameters(identity))
    shading = 0.35 + 0.7 * (model.compute_normals(shape) @ scene.pose.rotation.T @ scene.light_direction).clip(min=0)
    raster = rasterise_mesh(
        scene.pose.project_points(shape),
        model.triangles,
        np.c_[compute_texture_coordinates(model) - 0.5, shading],
        IMAGE_SIZE,
    )
    texture_coordinates = np.ascontiguousarray(raster.values[..., :2])
    skin_pixels, fill_pixels = (
        cv2.remap(texture, texture_coordinates, None, cv2.INTER_LINEAR)
        for texture in (identity.skin_texture, identity.fill_texture)
    )
    face = np.where(
        model.fill_triangles[raster.triangle, None], 0.85 * fill_pixels, skin_pixels * raster.values[..., 2:]
    )

    sphere_points = np.random.default_rng(0).normal(size=(400, 3))
    sphere_points /= np.linalg.norm(sphere_points, axis=1, keepdims=True)
    image = scene.background
    for radii, centre, colour in [
        ([4.8, 9, 4.8], [0, -9, -0.5], identity.skin_colour * 0.6),  # neck
        ([8.3, 9, 9], [0, 5.5, -1], identity.hair_colour),
        ([17, 7, 8], [0, -18, -1], identity.hair_colour[::-1] + 30),  # shoulders
    ]:
        image = paint_region(
            image, scene.pose.project_points(sphere_points * np.array(radii) + np.array(centre))[:, :2], colour
        )
    mask = raster.triangle >= 0
    return cv2.GaussianBlur(np.where(mask[..., None], face, image), (0, 0), 0.5), mask
