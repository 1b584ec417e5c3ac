"""The detector's samples: an augmented crop or pseudo-fake, with its mask."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import Dataset

from forgery.data.albumentations import A
from forgery.data.cache.prepare import CropDataset
from forgery.data.cache.shards import Crop
from forgery.data.pseudo_fakes.blends import Blends
from forgery.data.pseudo_fakes.source import VAE_RECONSTRUCTION, Donors, SourceMixture
from forgery.data.sampling import ORIGINAL_COLUMNS, SampleRequest
from forgery.faces.landmark_indices import MIRRORED

Degradation = Callable[[np.ndarray, np.random.Generator], np.ndarray]
# A test split without fakes uses these, regardless of the training config, so that runs are comparable.
TEST_BLENDS = Blends()
TEST_FAKES = SourceMixture([TEST_BLENDS], [1])


class SampleIds(NamedTuple):
    """Integer codes, which are comparable within one `SampleDataset`."""

    fake_type: Tensor  # 0 for a real; all pseudo-fakes share the last code
    identity: Tensor
    dataset: Tensor
    original: Tensor  # equal for a real and the fakes that were made from it


class Sample(NamedTuple):
    """A detector sample, or a batch of samples."""

    image: Tensor  # (H, W, 3) uint8, or a clip's (T, H, W, 3)
    mask: Tensor  # (H, W) uint8, 255 where forged; for a clip, the middle frame's
    label: Tensor
    has_mask: Tensor  # False for a fake whose mask is unknown
    row: Tensor
    fake_type: str  # "real", or the fake type
    is_fully_synthetic: Tensor  # True if the entire face is generated
    extras: dict[str, Tensor]  # additional model inputs
    ids: SampleIds


class SampleDataset(Dataset[Sample]):
    def __init__(
        self,
        data: CropDataset,
        pseudo_fakes: SourceMixture = TEST_FAKES,
        pseudo_fake_fraction: float = 0,
        augment: A.BasicTransform | A.BaseCompose | None = None,
        degrade: Degradation | None = None,
    ) -> None:
        """Create the dataset. `pseudo_fake_fraction` is the fraction of pseudo-fakes among the sampler's fakes."""
        self.crops, self.pseudo_fakes, self.degrade = data.open_crops(), pseudo_fakes, degrade
        # A manifest with the column `pseudo_fake` has no other fakes.
        self.pseudo_fake_fraction = 1 if "pseudo_fake" in data.manifest else pseudo_fake_fraction
        self.labels = data.manifest.label.to_numpy(np.int8)
        self.is_fully_synthetic = data.manifest.whole.to_numpy(bool)
        self.real_rows = np.flatnonzero(self.labels == 0)
        self.identities = pd.factorize(data.manifest.person)[0]
        self.fake_type_indices, self.fake_types = pd.factorize(data.manifest.kind)
        self.ids = _build_id_table(data.manifest)
        dataset_type_count = 0 if self.pseudo_fake_fraction == 1 else int(self.ids[:, 0].max(initial=0))
        self.fake_type_count = 1 + dataset_type_count + (self.pseudo_fake_fraction > 0)  # includes the real class
        self.has_landmarks = bool(data.crop_config and "landmarks" in data.crop_config.extras)
        self.augment = None if augment is None else Augmentation(augment, self.has_landmarks)

    def __len__(self) -> int:
        return len(self.crops)

    def __getitem__(self, request: SampleRequest) -> Sample:
        """Build the sample for `request`. All frames of a clip use `request.seed`, and so the same augmentation."""
        crop = self.crops.read_clip(request.row)
        fake_type = self.fake_types[self.fake_type_indices[request.row]]
        frames, label = crop.split_frames(), int(self.labels[request.row] or request.pseudo_fake)
        if request.pseudo_fake:
            donors = Donors(self.crops, self.real_rows, self.identities, request.row)
            fakes = self.pseudo_fakes.generate_clip(frames, donors, request.seed)
            frames = [
                Crop(fake.image, mask_to_uint8(fake.mask), frame.landmarks)
                for fake, frame in zip(fakes, frames, strict=True)
            ]
            fake_type = fakes[0].fake_type
        is_fully_synthetic = bool(label and self.is_fully_synthetic[request.row]) or fake_type == VAE_RECONSTRUCTION
        has_mask = not label or is_fully_synthetic or frames[0].mask is not None
        frames = [self._transform_frame(frame, request, label) for frame in frames]
        image, masks, landmarks = map(np.array, zip(*frames, strict=True))
        mask = np.full_like(masks[0], 255) if is_fully_synthetic else masks[len(masks) // 2]
        clip_shape = crop.image.shape[:-3]  # () for a single frame
        extras = (
            {"landmarks": torch.tensor(landmarks.reshape(*clip_shape, 68, 2)).float()} if self.has_landmarks else {}
        )
        ids = SampleIds(*torch.tensor(self.ids[request.row]))
        return Sample(
            image=torch.from_numpy(image.reshape(*clip_shape, *image.shape[1:])),
            mask=torch.from_numpy(mask),
            label=torch.tensor(label),
            has_mask=torch.tensor(has_mask),
            row=torch.tensor(request.row),
            fake_type=fake_type,
            is_fully_synthetic=torch.tensor(is_fully_synthetic),
            extras=extras,
            ids=ids._replace(fake_type=torch.tensor(self.fake_type_count - 1)) if request.pseudo_fake else ids,
        )

    def _transform_frame(self, frame: Crop, request: SampleRequest, label: int) -> Crop:
        image, rng = frame.image, np.random.default_rng(request.seed)
        if not label:
            image = self.pseudo_fakes.alter_real(image, self.pseudo_fake_fraction, rng)
        if self.degrade:
            image = self.degrade(image, rng)
        mask = frame.mask if label and frame.mask is not None else np.zeros_like(image[..., 0])
        frame = Crop(image, mask, frame.landmarks)
        return self.augment(frame, request.seed) if self.augment else frame


def _build_id_table(manifest: pd.DataFrame) -> np.ndarray:
    """Return the fields of `SampleIds` as an (N, 4) array. Fake types and datasets are numbered alphabetically."""
    fake_types = pd.factorize(manifest.kind.where(manifest.label == 1), sort=True)[0] + 1
    groupings = ["scope", "person"], ["dataset"], ORIGINAL_COLUMNS
    return np.stack([fake_types, *(manifest.groupby(keys).ngroup() for keys in groupings)], axis=1)


class Augmentation:
    def __init__(self, transform: A.BasicTransform | A.BaseCompose, moves_landmarks: bool) -> None:
        self.moves_landmarks = moves_landmarks
        if moves_landmarks:
            transform = A.Compose([transform], keypoint_params=A.KeypointParams("xy", remove_invisible=False))
        self.transform = A.Compose([transform]) if isinstance(transform, A.BasicTransform) else transform

    def __call__(self, frame: Crop, seed: int) -> Crop:
        self.transform.set_random_seed(seed)  # otherwise every worker repeats one random stream
        # albumentations puts the origin at the first pixel's centre; landmarks put it at the corner.
        keypoints = {"keypoints": frame.landmarks - 0.5} if self.moves_landmarks else {}
        transformed = self.transform(image=frame.image, mask=frame.mask, **keypoints)
        landmarks = np.array(transformed["keypoints"]) + 0.5 if self.moves_landmarks else frame.landmarks
        if self.moves_landmarks and _has_positive_winding(landmarks) != _has_positive_winding(frame.landmarks):
            landmarks = landmarks[MIRRORED]  # a flip swaps the left and right landmark indices
        return Crop(transformed["image"], transformed["mask"], landmarks)


def _has_positive_winding(landmarks: np.ndarray) -> bool:
    """Return the orientation sign of `landmarks`, which a flip changes and a rotation does not."""
    return bool(np.linalg.det(landmarks[[36, 45]] - landmarks[8]) > 0)


def mask_to_uint8(mask: np.ndarray) -> np.ndarray:
    """Scale a boolean or [0, 1] `mask` to [0, 255]. A uint8 mask in that range is returned unchanged."""
    return mask if mask.dtype == np.uint8 and mask.max() > 1 else (mask * 255.0).round().astype(np.uint8)


def replace_fakes_with_pseudo_fakes(data: CropDataset) -> CropDataset:
    """Return the reals of `data`, plus one deterministic pseudo-fake of each in place of its fakes."""
    reals = data.manifest[data.manifest.label == 0]
    videos = reals.video.mask(reals.video != "", "blend/" + reals.video)
    fakes = reals.assign(label=1, kind="pseudo_fake", pseudo_fake=True, has_mask=True, video=videos)
    return replace(data, manifest=pd.concat([reals.assign(pseudo_fake=False), fakes], ignore_index=True))


def replace_fakes_with_test_blends(data: CropDataset) -> CropDataset:
    """Replace the fakes of `data` with self-blends, and write each blend's region to the column `kind`."""
    data = replace_fakes_with_pseudo_fakes(data)
    is_fake = data.manifest.label == 1
    region_names = [
        TEST_BLENDS.sample_region_name(np.random.default_rng(seed)) for seed in _compute_seeds(data.manifest[is_fake])
    ]
    data.manifest.loc[is_fake, "kind"] = [f"self_blend/{name}" for name in region_names]
    return data


def build_evaluation_requests(manifest: pd.DataFrame) -> np.ndarray:
    """Return `SampleRequest` fields as an (N, 3) array. Seeds depend on file content, not on row order."""
    pseudo_fake = manifest["pseudo_fake"] if "pseudo_fake" in manifest else np.zeros(len(manifest), bool)
    return np.c_[np.arange(len(manifest)), _compute_seeds(manifest), pseudo_fake]


def _compute_seeds(manifest: pd.DataFrame) -> np.ndarray:
    return (manifest.digest.to_numpy() % 2**30 + manifest.frame.to_numpy()) * 2 + manifest.label.to_numpy()
