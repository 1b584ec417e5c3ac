"""Self-blended images (Shiohara and Yamasaki, CVPR 2022): a partial fake with an exact mask, from one real face."""

import cv2
import numpy as np

from forgery.data.albumentations import A
from forgery.data.cache.shards import Crop
from forgery.data.pseudo_fakes.regions import FACE, LEFT_EYE, RIGHT_EYE, sample_region_mask
from forgery.data.pseudo_fakes.source import Donors, PseudoFake
from forgery.data.pseudo_fakes.splice import Splices
from forgery.faces.landmark_indices import LIPS, NOSE

# The alternative landmark index sets of each region.
REGIONS = {"face": [FACE], "eye": [LEFT_EYE, RIGHT_EYE], "nose": [NOSE], "mouth": [LIPS]}
SPLICE = "splice"
BLEND_STRENGTHS = (0.25, 0.5, 0.75, 1, 1, 1)


class Blends:
    def __init__(self, parts: float = 0.4, splices: float = 0) -> None:
        """Set the fraction of `splices`, and the fraction `parts` of self-blends that cover one facial component."""
        self.splices = splices
        self.probabilities = np.r_[np.array([1 - parts, *[parts / 3] * 3]) * (1 - splices), splices]
        downscales = [
            A.Downscale((ratio, ratio), {"downscale": cv2.INTER_NEAREST, "upscale": cv2.INTER_LINEAR}, p=0.25)
            for ratio in (0.25, 0.5)
        ]
        self.perturbation = A.Compose(
            [
                A.RGBShift((-20, 20), (-20, 20), (-20, 20), p=0.3),
                A.RandomBrightnessContrast((-0.1, 0.1), (-0.1, 0.1), p=1),
                A.OneOf([*downscales, A.Sharpen((0.2, 0.5), (0.5, 1), p=0.5)], p=1),
            ]
        )

    def __call__(self, face: Crop, donors: Donors, rng: np.random.Generator) -> PseudoFake:
        region_name = self.sample_region_name(rng)
        if region_name == SPLICE:
            return Splices()(face, donors, rng)
        return PseudoFake(
            *self.create_self_blend(face.image, face.landmarks, region_name, rng), f"self_blend/{region_name}"
        )

    def alter_real(self, image: np.ndarray, pseudo_fake_fraction: float, rng: np.random.Generator) -> np.ndarray:
        """Perturb `image` as often as a fake's background is perturbed, which is in half of the self-blends."""
        return self.perturb_image(image, rng) if rng.random() < pseudo_fake_fraction * (1 - self.splices) / 2 else image

    def perturb_image(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        self.perturbation.set_random_seed(int(rng.integers(2**31)))
        return self.perturbation(image=image)["image"]

    def sample_region_name(self, rng: np.random.Generator) -> str:
        return str(rng.choice([*REGIONS, SPLICE], p=self.probabilities))

    def create_self_blend(
        self, image: np.ndarray, landmarks: np.ndarray, region_name: str, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the fake of `region_name`, and its mask in [0, 1] before the blend strength is applied."""
        perturbed = self.perturb_image(image, rng)
        source, target = (perturbed, image) if rng.random() < 0.5 else (image, perturbed)
        size = image.shape[1::-1]
        affine = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), 0, rng.uniform(0.95, 1.05))
        affine[:, 2] += rng.uniform(-1, 1, 2) * [0.03, 0.015] * size
        source = cv2.warpAffine(source, affine, size, borderMode=cv2.BORDER_REPLICATE)
        landmark_indices = REGIONS[region_name][rng.integers(len(REGIONS[region_name]))]
        mask = sample_region_mask(cv2.transform(landmarks[None], affine)[0], landmark_indices, size[0], rng)
        weight = mask * np.float32(rng.choice(BLEND_STRENGTHS))
        return cv2.blendLinear(source, target, weight, 1 - weight), mask
