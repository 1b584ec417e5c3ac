"""Pseudo-fakes that imitate video deepfakes: a low-resolution decoded or rendered face, composited into the frame."""

import cv2
import numpy as np

from forgery.data.cache.shards import Crop
from forgery.data.pseudo_fakes.regions import sample_region_mask
from forgery.data.pseudo_fakes.source import Donors, PseudoFake
from forgery.data.pseudo_fakes.splice import CANDIDATE_COUNT, INNER_LANDMARKS, match_illumination, sort_by_pose_distance
from forgery.faces import boxes, landmark_indices
from forgery.faces.align import Similarity

# The landmark sets whose convex hull is replaced, and their probabilities.
FACE_REGIONS = (np.arange(68), np.r_[4:13, 17:27], np.r_[17:27, landmark_indices.LIPS], np.r_[2:15, 29])
FACE_REGION_PROBABILITIES = (0.35, 0.25, 0.3, 0.1)
MOUTH_REGIONS = (np.r_[4:13, 33], np.r_[31:36, landmark_indices.LIPS])
WARP_GRID_SIZE = 12
MAX_GENERATOR_RESOLUTION = 160  # pixels; a generator's output resolution does not grow with the crop size


class Swaps:
    """A donor's face, warped towards the target's landmarks and matched in illumination."""

    def __call__(self, face: Crop, donors: Donors, rng: np.random.Generator) -> PseudoFake:
        mask = sample_face_mask(face, rng)
        donor_image = transfer_donor_face(face, donors, mask, rng)
        weight = rng.uniform(0.6, 1)  # a decoder retains part of its input
        patch = cv2.addWeighted(donor_image, weight, face.image, 1 - weight, 0)
        return composite_patch(reduce_resolution(patch, rng) if rng.random() < 0.8 else patch, face, mask, "swap", rng)


class SharpSwaps:
    """A donor's face at full resolution, or downscaled and sharpened, so that blur does not predict the class."""

    def __call__(self, face: Crop, donors: Donors, rng: np.random.Generator) -> PseudoFake:
        mask = sample_face_mask(face, rng)
        patch = transfer_donor_face(face, donors, mask, rng)
        if rng.random() < 0.5:
            patch = sharpen_image(reduce_resolution(patch, rng, min_scale=0.4, max_scale=0.8), rng)
        return PseudoFake(cv2.blendLinear(patch, face.image, mask, 1 - mask), mask, "sharp_swap")


class Morphs:
    """The mean of the target face and two or three donors, which is as smooth as a decoder's output."""

    def __call__(self, face: Crop, donors: Donors, rng: np.random.Generator) -> PseudoFake:
        mask, donor_rows = sample_face_mask(face, rng), sample_donors_by_pose(face, donors, rng)
        donor_crops = (donors.crops[row] for row in donor_rows[: rng.integers(2, 4)])
        average = np.array(
            [warp_to_landmarks(donor.image, donor.landmarks, face.landmarks) for donor in donor_crops]
        ).mean(axis=0, dtype=np.float32)
        patch = match_illumination(
            average.astype(np.uint8), face.image, mask, len(mask) * rng.uniform(0.03, 0.12), strength=1
        )
        weight = rng.uniform(0.45, 0.9)
        patch = cv2.addWeighted(patch, weight, face.image, 1 - weight, 0)
        if rng.random() < 0.7:
            patch = reduce_resolution(patch, rng, min_scale=0.3, max_scale=0.8)
        if rng.random() < 0.5:
            patch = sharpen_image(patch, rng)
        return PseudoFake(cv2.blendLinear(patch, face.image, mask, 1 - mask), mask, "morph")


class Reconstructions:
    """The target face, slightly warped and downscaled to imitate an autoencoder's reconstruction."""

    def __call__(self, face: Crop, donors: Donors, rng: np.random.Generator) -> PseudoFake:
        target_landmarks = face.landmarks + rng.normal(0, 0.008 * len(face.image), 2)
        patch = reduce_resolution(warp_to_landmarks(face.image, face.landmarks, target_landmarks), rng)
        return composite_patch(patch, face, sample_face_mask(face, rng), "reconstruction", rng)


class Reenactments:
    """The target face, warped to another expression and slightly smoothed, with a donor's inner mouth."""

    def __init__(self, mouth_only: float = 0.3) -> None:
        self.mouth_only = mouth_only

    def __call__(self, face: Crop, donors: Donors, rng: np.random.Generator) -> PseudoFake:
        size, face_size = len(face.image), boxes.compute_longer_side(boxes.compute_bounds(face.landmarks))
        target_landmarks = face.landmarks.copy()
        for indices, relative_std in [
            (landmark_indices.LEFT_BROW, 0.015),
            (landmark_indices.RIGHT_BROW, 0.015),
            (np.r_[48:68], 0.02),
        ]:
            target_landmarks[indices] += rng.normal(0, relative_std * face_size, 2) * [0.4, 1]
        deformed = Crop(warp_to_landmarks(face.image, face.landmarks, target_landmarks), None, target_landmarks)
        lip_mask = sample_region_mask(
            target_landmarks, landmark_indices.INNER_LIPS, size, rng, padding=rng.uniform(0.02, 0.06)
        )
        patch = cv2.blendLinear(
            transfer_donor_face(deformed, donors, lip_mask, rng), deformed.image, lip_mask, 1 - lip_mask
        )
        patch = reduce_resolution(patch, rng, min_scale=0.4, max_scale=0.85)
        if rng.random() < self.mouth_only:
            mask = sample_region_mask(face.landmarks, MOUTH_REGIONS[rng.integers(2)], size, rng, padding=0.05)
            return composite_patch(patch, face, mask, "mouth_edit", rng)
        return composite_patch(patch, face, sample_face_mask(face, rng), "reenactment", rng)


def sample_face_mask(face: Crop, rng: np.random.Generator) -> np.ndarray:
    region = FACE_REGIONS[rng.choice(len(FACE_REGIONS), p=FACE_REGION_PROBABILITIES)]
    return sample_region_mask(face.landmarks, region, len(face.image), rng, padding=rng.uniform(0, 0.07))


def sample_donors_by_pose(face: Crop, donors: Donors, rng: np.random.Generator) -> list[int]:
    return sort_by_pose_distance(face, donors.crops, donors.sample_rows(CANDIDATE_COUNT, rng))


def transfer_donor_face(face: Crop, donors: Donors, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a donor of similar pose, warped onto `face` and matched to its illumination inside `mask`."""
    donor_rows = sample_donors_by_pose(face, donors, rng)
    donor = donors.crops[donor_rows[rng.integers(min(3, len(donor_rows)))]]
    aligned_landmarks = Similarity.fit(donor.landmarks[INNER_LANDMARKS], face.landmarks[INNER_LANDMARKS])(
        donor.landmarks
    )
    target_landmarks = aligned_landmarks + rng.uniform(0.5, 1) * (face.landmarks - aligned_landmarks)
    sigma = len(face.image) * rng.uniform(0.04, 0.2)
    return match_illumination(
        warp_to_landmarks(donor.image, donor.landmarks, target_landmarks), face.image, mask, sigma, rng.uniform(0.7, 1)
    )


def warp_to_landmarks(image: np.ndarray, landmarks: np.ndarray, target_landmarks: np.ndarray) -> np.ndarray:
    """Warp `image` so that `landmarks` approach `target_landmarks`: a similarity plus a smooth residual flow."""
    size, inverse_similarity = len(image), Similarity.fit(target_landmarks, landmarks)
    cell_centres = (np.mgrid[:WARP_GRID_SIZE, :WARP_GRID_SIZE][::-1].reshape(2, -1).T + 0.5) * size / WARP_GRID_SIZE
    kernel_weights = np.exp(-np.square(cell_centres[:, None] - target_landmarks).sum(axis=2) / (2 * (0.07 * size) ** 2))
    residual = (
        kernel_weights
        @ (landmarks - inverse_similarity(target_landmarks))
        / (kernel_weights.sum(axis=1, keepdims=True) + 0.05)
    )
    flow = (
        (inverse_similarity(cell_centres) - cell_centres + residual)
        .reshape(WARP_GRID_SIZE, WARP_GRID_SIZE, 2)
        .astype(np.float32)
    )
    flags = cv2.INTER_CUBIC | cv2.WARP_RELATIVE_MAP
    return cv2.remap(image, cv2.resize(flow, (size, size)), None, flags, borderMode=cv2.BORDER_REFLECT)


def reduce_resolution(
    image: np.ndarray, rng: np.random.Generator, min_scale: float = 0.22, max_scale: float = 0.62
) -> np.ndarray:
    """Downscale `image` by a factor from `min_scale` to `max_scale`, optionally denoise it, and upscale it."""
    size = max(round(min(len(image), MAX_GENERATOR_RESOLUTION) * rng.uniform(min_scale, max_scale)), 4)
    downscaled = cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA)
    if rng.random() < 0.6:
        downscaled = cv2.bilateralFilter(downscaled, 5, rng.uniform(15, 60), rng.uniform(1, 3))
    interpolation = (cv2.INTER_LINEAR, cv2.INTER_CUBIC)[rng.integers(2)]
    return cv2.resize(downscaled, image.shape[1::-1], interpolation=interpolation)


def sharpen_image(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    amount, sigma = rng.uniform(0.5, 2), rng.uniform(0.006, 0.016) * len(image)
    return cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (0, 0), sigma), -amount, 0)


def composite_patch(
    patch: np.ndarray, face: Crop, mask: np.ndarray, fake_type: str, rng: np.random.Generator
) -> PseudoFake:
    """Blend `patch` into `face` under `mask`, with the contrast loss and colour shift typical of generators."""
    contrast = rng.uniform(0.8, 1.05)
    offset = (1 - contrast) * np.array(cv2.mean(patch, (mask > 0.1).view(np.uint8))[:3]) + rng.normal(0, 2.5, 3)
    patch = cv2.transform(patch, np.c_[contrast * np.eye(3), offset])
    return PseudoFake(cv2.blendLinear(patch, face.image, mask, 1 - mask), mask, fake_type)
