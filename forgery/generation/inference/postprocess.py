"""Post-processing that copies detail from the input images into the network outputs. It is not in the paper.

Soft masks are per-pixel weights in [0, 1].
"""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from forgery.faces import landmark_indices
from forgery.faces.guidance import Rendering, fill_hull
from forgery.faces.morphable import EYE, FaceModel
from forgery.faces.reconstruct import ReconstructedFace, Reconstructor
from forgery.faces.warp import apply_flow, blur_masked, compute_mesh_flow, warp_face
from forgery.generation.inputs import compute_distance_map, feather_mask

# Fractions of `face_size`.
MAX_CLOSED_EYE_FRACTION, MIN_OPEN_EYE_FRACTION = 0.012, 0.032
FEATHER_FRACTION = 0.012
# Stricter than the default: stretched texture streaks, and the far cheek's texture includes background.
DETAIL_FORESHORTENING_RANGE = 0.68, 0.88
TEETH_COLOUR_GAINS = np.array([1.12, 1, 0.92], np.float32)


def dilate_and_feather(mask: np.ndarray, dilation_pixels: float, feather_pixels: float) -> np.ndarray:
    """Return weights of 1 within `dilation_pixels` of `mask`, falling to 0 over a further `feather_pixels`."""
    return (1 - (compute_distance_map(mask) - dilation_pixels) / max(feather_pixels, 1)).clip(0, 1)


def blend_images(image: np.ndarray, overlay: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return image + weight[..., None] * (overlay - image)


def compute_inner_mouth_mask(rendering: Rendering) -> np.ndarray:
    """Return the inner mouth's soft mask. It includes the inner lip edge, as landmarks often miss some teeth."""
    opening, face_size = (
        _draw_hull_mask(rendering, rendering.landmarks[landmark_indices.INNER_LIPS]),
        rendering.face_size,
    )
    return dilate_and_feather(opening, 0.012 * face_size, 1.5 * FEATHER_FRACTION * face_size)


def compute_eyeball_mask(rendering: Rendering) -> np.ndarray:
    return dilate_and_feather(
        rendering.openings & (rendering.segments == 1 + EYE), 0, FEATHER_FRACTION * rendering.face_size
    )


def compute_closed_eyelid_mask(rendering: Rendering, *references: Rendering) -> np.ndarray:
    """Return the soft mask of each eye that is closed in `rendering` or `references`. A warp cannot close an eye."""
    weight, face_size = np.zeros(rendering.mask.shape, np.float32), rendering.face_size
    for eye, lids in landmark_indices.EYES_WITH_LIDS:
        opening = min(
            landmark_indices.measure_opening(candidate.landmarks, lids) / candidate.face_size
            for candidate in (rendering, *references)
        )
        eyelid_mask = _draw_hull_mask(
            rendering, np.r_[rendering.landmarks[eye], rendering.landmarks[lids[0]] - [0, 0.025 * face_size]]
        )
        closure = np.float32(np.interp(opening, [MAX_CLOSED_EYE_FRACTION, MIN_OPEN_EYE_FRACTION], [1, 0]))
        weight = np.maximum(
            weight, closure * dilate_and_feather(eyelid_mask, 0.015 * face_size, 3 * FEATHER_FRACTION * face_size)
        )
    return weight


def inpaint_occluders(target: ReconstructedFace, occluder_mask: np.ndarray) -> ReconstructedFace:
    """Fill `occluder_mask` with blurred skin, so that the generated face does not take the occluders' colour."""
    skin = blur_masked(target.image, target.rendering.skin & ~occluder_mask, len(occluder_mask) / 16)
    return replace(target, image=np.where((occluder_mask & target.rendering.mask)[..., None], skin, target.image))


def remove_forehead_hair(source: ReconstructedFace) -> ReconstructedFace:
    """Replace dark hair on the forehead and temples of `source` with skin, so that a swap does not copy it."""
    rendering, points, face_size = source.rendering, source.rendering.landmarks, source.rendering.face_size
    forehead = _draw_hull_mask(rendering, np.r_[points[[1, 15]], points[[1, 15]] + 2 * (points[27] - points[8])])
    brows_and_eyes = dilate_and_feather(_draw_hull_mask(rendering, points[17:48]), 0.05 * face_size, 0.04 * face_size)
    relative_brightness = source.image.mean(axis=2) / (np.median(source.image[rendering.skin]) + 1e-3)
    hair = dilate_and_feather(forehead & (relative_brightness < 0.45), 0.015 * face_size, 0.04 * face_size) * (
        1 - brows_and_eyes
    )
    skin = blur_masked(source.image, rendering.skin & (hair == 0), face_size / 10)
    return replace(source, image=blend_images(source.image, skin, hair))


def restore_brow_and_lip_colour(recoloured: np.ndarray, face: np.ndarray, target: ReconstructedFace) -> np.ndarray:
    """Correct the brows and lips of `recoloured`. ABM treats them as skin, so lightening would desaturate them."""
    rendering, face_size = target.rendering, target.rendering.face_size
    left, right = (
        _draw_hull_mask(rendering, rendering.landmarks[brow])
        for brow in (landmark_indices.LEFT_BROW, landmark_indices.RIGHT_BROW)
    )
    relative_brightness = face.mean(axis=2) / (blur_masked(face, rendering.skin, 0.1 * face_size).mean(axis=2) + 1e-3)
    hair = ((0.9 - relative_brightness) / 0.5).clip(0, 1) * dilate_and_feather(
        left | right, 0.03 * face_size, 0.03 * face_size
    )
    image = blend_images(recoloured, np.minimum(face, recoloured), 0.8 * hair)
    gain = (_compute_lip_colour(target.image, rendering) / _compute_lip_colour(image, rendering)).clip(0.6, 1.2)
    lips = dilate_and_feather(
        _draw_hull_mask(rendering, rendering.landmarks[landmark_indices.LIPS]), -0.01 * face_size, 0.03 * face_size
    )
    return image * gain ** (0.7 * lips[..., None])


def _compute_lip_colour(image: np.ndarray, rendering: Rendering) -> np.ndarray:
    lips = _draw_hull_mask(rendering, rendering.landmarks[landmark_indices.LIPS]) & ~rendering.openings
    return np.median(image[lips if lips.any() else rendering.mask], axis=0) + 0.01


def _draw_hull_mask(rendering: Rendering, points: np.ndarray) -> np.ndarray:
    canvas = np.zeros(rendering.mask.shape, np.float32)
    fill_hull(canvas, points, (1,))
    return canvas > 0


def transfer_face_shape(
    source: ReconstructedFace, target: ReconstructedFace, reconstructor: Reconstructor, occlusion_weight: np.ndarray
) -> ReconstructedFace:
    """Warp `target` to the identity shape of `source`, except where `occlusion_weight` is 1."""
    parameters, size = target.parameters, len(target.image)
    reshaped = reconstructor.model.match_lip_gap(replace(parameters, identity=source.parameters.identity), parameters)
    flow = (
        compute_mesh_flow(reconstructor.model, parameters, reshaped, size)
        * cv2.resize(1 - occlusion_weight, (size, size))[..., None]
    )
    return reconstructor.build_face(apply_flow(target.image, flow, cv2.INTER_CUBIC).clip(0, 1), reshaped)


class TextureDetail(NamedTuple):
    """The source's high-frequency texture in the target's geometry, at the full crop size."""

    ratio: np.ndarray  # the texture divided by its blur
    weight: np.ndarray
    mask: np.ndarray
    sigma: float


def extract_texture_detail(
    model: FaceModel, source: ReconstructedFace, target: ReconstructedFace, network_size: int, detail_sigma: float
) -> TextureDetail | None:
    """Return the texture of `source` that is finer than `detail_sigma` pixels at `network_size`.

    Return None if the network's output already contains it.
    """
    size, mask = len(target.image), target.rendering.mask
    if size == network_size and detail_sigma < 1:
        return None
    warped, sigma = (
        warp_face(model, source, target.parameters, DETAIL_FORESHORTENING_RANGE),
        detail_sigma * size / network_size,
    )
    ratio = (warped[..., :3] + 0.05) / (blur_masked(warped[..., :3], mask, sigma) + 0.05)
    source_yaw, target_yaw = source.parameters.pose.yaw, target.parameters.pose.yaw
    pose_weight = np.interp(
        min(abs(source_yaw), abs(target_yaw - source_yaw)), [15, 35], [1, 0]
    )  # the fit is less accurate at large yaw
    return TextureDetail(ratio, np.float32(pose_weight) * warped[..., 3] * feather_mask(mask, 0.04), mask, sigma)


def apply_texture_detail(image: np.ndarray, detail: TextureDetail | None) -> np.ndarray:
    """Upscale the network output `image` to the full crop size, and apply `detail`."""
    if detail is None:
        return image
    upscaled = cv2.resize(image, detail.mask.shape, interpolation=cv2.INTER_CUBIC).clip(0, 1)
    textured = (blur_masked(upscaled, detail.mask, detail.sigma) + 0.05) * detail.ratio - 0.05
    return blend_images(upscaled, textured, detail.weight)


def compute_opening_mask(target: ReconstructedFace) -> np.ndarray:
    """Return the soft mask of the `target` pixels that a swap keeps: eyeballs, closed eyelids and inner mouth."""
    return np.max(
        [
            compute_mask(target.rendering)
            for compute_mask in (compute_eyeball_mask, compute_closed_eyelid_mask, compute_inner_mouth_mask)
        ],
        axis=0,
    )


def transfer_openings(
    image: np.ndarray,
    model: FaceModel,
    driver: ReconstructedFace,
    source: ReconstructedFace,
    target: ReconstructedFace,
) -> np.ndarray:
    """Copy `driver`'s inner mouth into `image`, and its eyes where those of `driver` or `source` are closed."""
    warped, rendering = warp_face(model, driver, target.parameters)[..., :3] + 0.01, target.rendering
    source_skin, driver_skin = (
        blur_masked(pixels, rendering.skin, 0.05 * rendering.face_size) for pixels in (image, warped)
    )
    eyelid_mask = compute_closed_eyelid_mask(rendering, source.rendering, driver.rendering) * rendering.mask
    image = blend_images(image, warped * source_skin / (driver_skin + 1e-3), eyelid_mask)

    # The lip edge takes the source's lip colour. Teeth follow only its exposure, not its skin tone.
    log_lip_ratio = np.log(warped / _compute_lip_colour(warped, rendering))
    teeth_weight = (np.maximum(log_lip_ratio[..., 1] - log_lip_ratio[..., 0], log_lip_ratio[..., 1]) / 0.3).clip(0, 1)
    teeth_weight *= dilate_and_feather(rendering.openings, 0, FEATHER_FRACTION * rendering.face_size)
    # Only darken the image, or the driver's skin would form a halo around the lips.
    soft_tissue = np.minimum(np.exp(log_lip_ratio) * _compute_lip_colour(image, rendering), image)
    source_brightness, driver_brightness = (np.percentile(face.image[..., 1], 95) + 0.01 for face in (source, driver))
    exposure = np.clip(source_brightness / driver_brightness, 0.25, 4)
    mouth = blend_images(soft_tissue, warped[..., 1:2] * TEETH_COLOUR_GAINS * np.float32(exposure), teeth_weight)
    return blend_images(image, mouth, compute_inner_mouth_mask(rendering) * rendering.mask)
