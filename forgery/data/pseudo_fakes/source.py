"""The inputs and output of a pseudo-fake source, and the weighted mixture of sources."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from forgery.data.cache.shards import Crop, CropReader

VAE_RECONSTRUCTION = "vae_reconstruction"  # the only pseudo-fake type that is labelled as fully synthetic


class PseudoFake(NamedTuple):
    image: np.ndarray  # (H, W, 3) uint8
    mask: np.ndarray  # (H, W), from 0 to 1
    fake_type: str


class Donors:
    """The sequence of real faces of other identities. It holds one split only, so no identity leaks across splits."""

    def __init__(self, crops: CropReader, real_rows: np.ndarray, identities: np.ndarray, row: int) -> None:
        self.crops, self._real_rows, self._identities, self._row = crops, real_rows, identities, row

    def __len__(self) -> int:
        return len(self._exclude_same_identity(self._real_rows))

    def __getitem__(self, index: int) -> Crop:
        return self.crops[self._exclude_same_identity(self._real_rows)[index]]

    def sample_rows(self, count: int, rng: np.random.Generator) -> list[int]:
        """Return up to `count` random row indices of `crops`, without decoding any image."""
        return self._exclude_same_identity(np.unique(rng.choice(self._real_rows, count))).tolist()

    def select_single_donor(self, rng: np.random.Generator) -> "Donors":
        """Return a `Donors` of one random face, so that all frames of a clip use the same donor."""
        return Donors(self.crops, rng.choice(self.sample_rows(8, rng), 1), self._identities, self._row)

    def _exclude_same_identity(self, rows: np.ndarray) -> np.ndarray:
        other_identity_rows = rows[self._identities[rows] != self._identities[self._row]]
        return other_identity_rows if len(other_identity_rows) else rows


Source = Callable[[Crop, Donors, np.random.Generator], tuple[np.ndarray, np.ndarray, str]]


class SourceMixture:
    def __init__(self, sources: Sequence[Source], weights: Sequence[float], flicker: float = 0) -> None:
        """Set `flicker`, the fraction of clips whose forged region jitters, as in the output of per-frame tools."""
        self.sources, self.probabilities, self.flicker = sources, np.array(weights) / sum(weights), flicker

    def __call__(self, face: Crop, donors: Donors, rng: np.random.Generator) -> PseudoFake:
        return PseudoFake(*self._sample_source(rng)(face, donors, rng))

    def generate_clip(self, frames: list[Crop], donors: Donors, seed: int) -> list[PseudoFake]:
        """Generate a pseudo-fake of each of `frames`, all with the same source, donor and `seed`."""
        if len(frames) == 1:
            return [self(frames[0], donors, np.random.default_rng(seed))]
        rng = np.random.default_rng([seed, 1])
        donors, has_flicker = donors.select_single_donor(rng), rng.random() < self.flicker
        fakes = [self(frame, donors, np.random.default_rng(seed)) for frame in frames]
        if not has_flicker:
            return fakes
        return [_jitter_forged_region(fake, frame.image, rng) for fake, frame in zip(fakes, frames, strict=True)]

    def alter_real(self, image: np.ndarray, pseudo_fake_fraction: float, rng: np.random.Generator) -> np.ndarray:
        """Apply a source's background perturbation to the real `image`, so that it does not predict the class."""
        alter_real = getattr(self._sample_source(rng), "alter_real", None)
        return alter_real(image, pseudo_fake_fraction, rng) if alter_real else image

    def _sample_source(self, rng: np.random.Generator) -> Source:
        return self.sources[rng.choice(len(self.sources), p=self.probabilities) if len(self.sources) > 1 else 0]


def _jitter_forged_region(fake: PseudoFake, original: np.ndarray, rng: np.random.Generator) -> PseudoFake:
    """Apply a small random translation and brightness gain inside `fake.mask`."""
    translation = np.c_[np.eye(2), rng.normal(0, 0.006 * len(original), 2)]
    shifted = cv2.warpAffine(
        fake.image, translation, original.shape[1::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    weight = (fake.mask / max(fake.mask.max(), 1)).astype(np.float32)
    rescaled = cv2.convertScaleAbs(shifted, alpha=rng.normal(1, 0.02))
    return fake._replace(image=cv2.blendLinear(rescaled, fake.image, weight, 1 - weight))
