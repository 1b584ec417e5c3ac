"""Pseudo-fakes that imitate recent tools, which regenerate a face under its illumination with a faint boundary.

In each source, `autoencoder` is the fraction of samples that start from the crop's VAE reconstruction.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from forgery.data.cache.shards import Crop
from forgery.data.pseudo_fakes.autoencoder import reconstruct_with_vae
from forgery.data.pseudo_fakes.regions import sample_region_mask
from forgery.data.pseudo_fakes.source import VAE_RECONSTRUCTION, Donors, PseudoFake
from forgery.data.pseudo_fakes.swaps import reduce_resolution, sample_donors_by_pose, sharpen_image, warp_to_landmarks
from forgery.faces import boxes, landmark_indices

INNER_FACE, LOWER_FACE = np.r_[17:27, 6:11, landmark_indices.LIPS], np.r_[2:15, 29]


@dataclass(frozen=True)
class OneShotSwaps:
    """An InSwapper imitation: a donor's features with the target's illumination and hair, generated at about 128 px.

    The fraction `restored` is then denoised and sharpened, to imitate a face restorer.
    """

    restored: float = 0.35
    autoencoder: float = 0

    def __call__(self, face: Crop, donors: Donors, rng: np.random.Generator) -> PseudoFake:
        size = len(face.image)
        inner_mask = _feather_mask(sample_region_mask(face.landmarks, INNER_FACE, size, rng, padding=0.04), 0.03)
        use_vae = rng.random() < self.autoencoder
        base = _reconstruct_crop(face) if use_vae else face
        donor_weight = inner_mask * rng.uniform(0.2 if use_vae else 0.45, 0.9)
        patch = _blend_images(_transfer_donor_detail(base, donors, rng, use_vae), base.image, donor_weight)
        if not use_vae:
            patch = reduce_resolution(patch, rng, min_scale=0.5, max_scale=0.9)
        fake_type = "restored_swap" if rng.random() < self.restored else "one_shot_swap"
        if fake_type == "restored_swap":
            patch = sharpen_image(cv2.bilateralFilter(patch, 7, rng.uniform(10, 30), 3), rng)
        mask = _feather_mask(
            sample_region_mask(face.landmarks, np.arange(68), size, rng, padding=rng.uniform(0.03, 0.3)), 0.03
        )
        return PseudoFake(_blend_images(patch, face.image, mask), mask, fake_type)


@dataclass(frozen=True)
class LipSyncs:
    """A pseudo-fake source that regenerates the lower face around a deformed mouth."""

    autoencoder: float = 0

    def __call__(self, face: Crop, donors: Donors, rng: np.random.Generator) -> PseudoFake:
        use_vae = rng.random() < self.autoencoder
        size, deformed = len(face.image), _deform_mouth(_reconstruct_crop(face) if use_vae else face, rng)
        lip_mask = sample_region_mask(
            deformed.landmarks, landmark_indices.LIPS, size, rng, padding=rng.uniform(0.02, 0.08)
        )
        patch = _blend_images(
            _transfer_donor_detail(deformed, donors, rng, use_vae), deformed.image, lip_mask * rng.uniform(0, 0.8)
        )
        region = LOWER_FACE if rng.random() < 0.7 else landmark_indices.LIPS
        mask = _feather_mask(
            sample_region_mask(face.landmarks, region, size, rng, padding=rng.uniform(0.06, 0.12)), 0.02
        )
        if not use_vae:
            patch = reduce_resolution(patch, rng, min_scale=0.45, max_scale=0.95)
        return PseudoFake(_blend_images(patch, face.image, mask), mask, "lip_sync")


@dataclass(frozen=True)
class TalkingHeads:
    """A pseudo-fake source that warps the whole crop to another expression and regenerates it."""

    autoencoder: float = 0

    def __call__(self, face: Crop, donors: Donors, rng: np.random.Generator) -> PseudoFake:
        size = len(face.image)
        if rng.random() < self.autoencoder:
            image = _deform_mouth(_reconstruct_crop(face), rng).image
        else:
            deformed = _deform_mouth(face, rng)
            inner_mask = _feather_mask(
                sample_region_mask(deformed.landmarks, INNER_FACE, size, rng, padding=0.04), 0.03
            )
            image = _blend_images(_transfer_donor_detail(deformed, donors, rng), deformed.image, inner_mask * 0.5)
        return PseudoFake(image, np.ones((size, size), np.float32), "talking_head")


class VaeReconstructions:
    """Returns the whole crop's VAE reconstruction, labelled as a generated face."""

    autoencoder = 1

    def __call__(self, face: Crop, donors: Donors, rng: np.random.Generator) -> PseudoFake:
        mask = np.ones(face.image.shape[:2], np.float32)
        return PseudoFake(reconstruct_with_vae(face.image), mask, VAE_RECONSTRUCTION)


def _reconstruct_crop(crop: Crop) -> Crop:
    return crop._replace(image=reconstruct_with_vae(crop.image))


def _deform_mouth(face: Crop, rng: np.random.Generator) -> Crop:
    """Return `face` with its mouth randomly scaled along each axis and its chin displaced."""
    landmarks = face.landmarks.copy()
    mouth_indices = np.r_[landmark_indices.LIPS, landmark_indices.INNER_LIPS]
    centre = landmarks[mouth_indices].mean(axis=0)
    scale = [rng.uniform(0.85, 1.1), rng.uniform(0.8, 1.4)]
    landmarks[mouth_indices] = centre + (landmarks[mouth_indices] - centre) * scale
    landmarks[6:11, 1] += rng.normal(0, 0.015) * boxes.compute_longer_side(boxes.compute_bounds(landmarks))
    return Crop(warp_to_landmarks(face.image, face.landmarks, landmarks), None, landmarks)


def _transfer_donor_detail(face: Crop, donors: Donors, rng: np.random.Generator, use_vae: bool = False) -> np.ndarray:
    """Multiply the low frequencies of `face` by the high-frequency detail of a donor warped to its landmarks."""
    donor = donors.crops[int(rng.choice(sample_donors_by_pose(face, donors, rng)[:3]))]
    donor = _reconstruct_crop(donor) if use_vae else donor
    warped_donor = warp_to_landmarks(donor.image, donor.landmarks, face.landmarks)
    sigma = rng.uniform(0.02, 0.05) * len(warped_donor)
    grey = cv2.cvtColor(warped_donor, cv2.COLOR_RGB2GRAY) + np.float32(16)
    detail = (grey / cv2.GaussianBlur(grey, (0, 0), sigma)).clip(0.3, 1.6)[..., None]
    illumination = cv2.GaussianBlur(face.image + np.float32(16), (0, 0), sigma)
    return (illumination * detail - 15.5).clip(0, 255).astype(np.uint8)


def _feather_mask(mask: np.ndarray, relative_sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(mask, (0, 0), relative_sigma * len(mask)).clip(0, 1)


def _blend_images(patch: np.ndarray, image: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return cv2.blendLinear(patch, image, weight, 1 - weight)
