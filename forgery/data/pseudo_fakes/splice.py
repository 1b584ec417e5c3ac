"""Splices: the eyes, nose or mouth of another real face, aligned and colour-matched.

A self-blend differs from its surroundings only in low-level artefacts. A splice also differs in illumination, age and
shape.
"""

import cv2
import numpy as np

from forgery.data.cache.shards import Crop, CropReader
from forgery.data.pseudo_fakes.regions import LEFT_EYE, RIGHT_EYE, sample_region_mask
from forgery.data.pseudo_fakes.source import Donors, PseudoFake
from forgery.faces import boxes, landmark_indices
from forgery.faces.align import Similarity, fit_scaled_rotation
from forgery.faces.guidance import fill_hull

FACIAL_COMPONENTS = (LEFT_EYE, RIGHT_EYE, landmark_indices.NOSE, landmark_indices.LIPS)
INNER_LANDMARKS = np.arange(17, 68)
CANDIDATE_COUNT = 48
POSE_SHORTLIST_SIZE = 6
THUMBNAIL_SIZE = 24  # the resolution in pixels at which illumination is compared


class Splices:
    def __call__(self, face: Crop, donors: Donors, rng: np.random.Generator) -> PseudoFake:
        donor = select_best_donor(face, donors.crops, donors.sample_rows(CANDIDATE_COUNT, rng))
        return PseudoFake(*splice_components(face, donor, rng), "splice")


def sort_by_pose_distance(face: Crop, crops: CropReader, candidates: list[int]) -> list[int]:
    """Sort `candidates` by the residual of a similarity fit of their landmarks to those of `face`."""
    target_points = face.landmarks[INNER_LANDMARKS] @ [1, 1j]
    source_points = np.array([crops.read_landmarks(row)[INNER_LANDMARKS] for row in candidates]) @ [1, 1j]
    target_points, source_points = (
        target_points - target_points.mean(),
        source_points - source_points.mean(axis=1, keepdims=True),
    )
    residuals = np.abs(source_points * fit_scaled_rotation(source_points, target_points)[:, None] - target_points).sum(
        axis=1
    )
    return [candidates[index] for index in np.argsort(residuals, kind="stable")]


def select_best_donor(face: Crop, crops: CropReader, candidates: list[int]) -> Crop:
    """Return the donor closest to `face` in illumination, among the `candidates` closest in pose.

    Training on poorly matched splices would not generalise to well-matched ones.
    """
    inner_mask = np.zeros((THUMBNAIL_SIZE, THUMBNAIL_SIZE), np.float32)
    fill_hull(
        inner_mask, face.landmarks[INNER_LANDMARKS].clip(0, len(face.image)) * THUMBNAIL_SIZE / len(face.image), (1,)
    )
    log_thumbnail = _compute_log_thumbnail(face.image)

    def compute_illumination_distance(donor: Crop) -> float:
        difference = (_compute_log_thumbnail(_align_donor(donor, face.landmarks, INNER_LANDMARKS)) - log_thumbnail)[
            inner_mask > 0
        ]
        return float(np.abs(difference - 0.7 * difference.mean(axis=0)).mean())

    return min(
        (crops[row] for row in sort_by_pose_distance(face, crops, candidates)[:POSE_SHORTLIST_SIZE]),
        key=compute_illumination_distance,
    )


def splice_components(face: Crop, donor: Crop, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Splice 1 to 4 components of `donor` into `face`, jointly or separately. Return the fake and its [0, 1] mask."""
    image, landmarks = face.image, face.landmarks
    components = [
        FACIAL_COMPONENTS[index]
        for index in rng.permutation(len(FACIAL_COMPONENTS))[: rng.integers(1, len(FACIAL_COMPONENTS) + 1)]
    ]
    face_size, combined_mask = (
        boxes.compute_longer_side(boxes.compute_bounds(landmarks)),
        np.zeros(image.shape[:2], np.float32),
    )
    for group in [components] if rng.random() < 0.5 else [[component] for component in components]:
        rotation_jitter, translation_jitter = (
            np.exp(complex(*rng.normal(0, [0.04, 0.02]))),
            complex(*rng.normal(0, 0.006 * face_size, 2)),
        )
        aligned_donor = _align_donor(donor, landmarks, np.concatenate(group), rotation_jitter, translation_jitter)
        mask = np.max([sample_region_mask(landmarks, component, len(image), rng) for component in group], axis=0)
        matched = match_illumination(
            aligned_donor, image, mask, face_size * rng.uniform(0.03, 0.2), rng.uniform(0.7, 1)
        )
        image, combined_mask = cv2.blendLinear(matched, image, mask, 1 - mask), np.maximum(combined_mask, mask)
    return image, combined_mask


def _align_donor(
    donor: Crop,
    landmarks: np.ndarray,
    anchor_indices: np.ndarray,
    rotation_jitter: complex = 1,
    translation_jitter: complex = 0,
) -> np.ndarray:
    """Rotate and scale `donor` to fit `landmarks`, and translate it to match them at `anchor_indices`."""
    scaled_rotation = (
        rotation_jitter * Similarity.fit(donor.landmarks[INNER_LANDMARKS], landmarks[INNER_LANDMARKS]).scaled_rotation
    )
    translation = (landmarks[anchor_indices] - scaled_rotation * donor.landmarks[anchor_indices]).mean(axis=0) @ [
        1,
        1j,
    ] + translation_jitter
    matrix = Similarity(scaled_rotation, translation).matrix
    size = donor.image.shape[1::-1]
    return cv2.warpAffine(donor.image, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def _compute_log_thumbnail(image: np.ndarray) -> np.ndarray:
    """Downscale `image` and take its logarithm, in which an illumination change is additive."""
    return np.log(cv2.resize(image, (THUMBNAIL_SIZE, THUMBNAIL_SIZE), interpolation=cv2.INTER_AREA) + np.float32(8))


def match_illumination(
    patch: np.ndarray, image: np.ndarray, mask: np.ndarray, sigma: float, strength: float
) -> np.ndarray:
    """Match `patch` to the contrast of `image`, and apply a gain field that equalises the boundary of `mask`.

    `sigma` smooths the gain field, in pixels. `strength` scales its local term; 1 is full correction.
    """
    small_mask = cv2.resize(mask, (THUMBNAIL_SIZE, THUMBNAIL_SIZE), interpolation=cv2.INTER_AREA)[..., None]
    log_target, log_source, is_inside = (
        _compute_log_thumbnail(image),
        _compute_log_thumbnail(patch),
        small_mask[..., 0] >= small_mask.max() / 4,
    )
    stds = [log_image[is_inside].mean(axis=1).std() + 0.02 for log_image in (log_target, log_source)]
    exponent = np.clip(stds[0] / stds[1], 0.5, 1.5) ** 0.7
    difference, boundary_weight = log_target - exponent * log_source, small_mask * (1.2 - small_mask) + 1e-6
    global_offset = (difference * boundary_weight).sum(axis=(0, 1)) / boundary_weight.sum()
    local_sums = cv2.GaussianBlur(
        np.dstack([(difference - global_offset) * boundary_weight, boundary_weight]),
        (0, 0),
        sigma * THUMBNAIL_SIZE / len(image),
    )
    gain = cv2.resize(
        np.exp(global_offset + strength * local_sums[..., :3] / (local_sums[..., 3:] + 1e-4)), image.shape[1::-1]
    )
    lookup_table = ((np.arange(256) + 8) ** exponent).astype(np.float32)
    return (cv2.LUT(patch, lookup_table) * gain - 7.5).clip(0, 255).astype(np.uint8)
