"""The detector's training and validation data."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import default_collate

from forgery.data.albumentations import A
from forgery.data.cache.prepare import CropDataset
from forgery.data.dataset import (
    SampleDataset,
    build_evaluation_requests,
    replace_fakes_with_pseudo_fakes,
    replace_fakes_with_test_blends,
)
from forgery.data.pseudo_fakes.autoencoder import cache_reconstructions, log_cache_size
from forgery.data.pseudo_fakes.source import SourceMixture
from forgery.data.sampling import DetectorBatchSampler
from forgery.detection.losses import downsample_masks
from forgery.detection.out_of_distribution import OutOfDistribution, compute_texture_features
from forgery.errors import UserError
from forgery.media.video import sample_evenly
from forgery.training.datamodule import EvalSet, LoaderConfig, TrainDataModule, TrainSet

MAX_REFERENCE_FACES = 1000


@dataclass(frozen=True)
class BatchConfig:
    real_count: int  # real samples per batch
    fake_count: int  # fake samples per batch
    pseudo_fakes: SourceMixture
    pseudo_fake_fraction: float  # of the fake samples
    paired: bool
    augment: A.BasicTransform | A.BaseCompose | None
    seed: int
    balance: float = 0
    pairs_fakes: bool = False


class DetectorDataModule(TrainDataModule):
    """The detector's splits, with pseudo-fakes in each split that has no fakes.

    If `pseudo_fake_fraction` is 1, the dataset's fakes are used only in the test split.
    """

    def __init__(self, data: CropDataset, config: BatchConfig, loader_config: LoaderConfig) -> None:
        self.training, self.validation, self.testing = (
            _require_split(data, name, config.pseudo_fake_fraction) for name in ("train", "val", "test")
        )
        fraction = config.pseudo_fake_fraction if self.training.manifest.label.any() else 1
        self.pseudo_fake_fraction = fraction
        self.uses_vae = fraction > 0 and any(
            getattr(source, "autoencoder", 0) for source in config.pseudo_fakes.sources
        )
        real_validation = self.validation.filter_rows(self.validation.manifest.label == 0)
        # The reference includes the fakes, because a fake type that the model was trained on must not be an outlier.
        self.out_of_distribution = _fit_out_of_distribution(
            real_validation if fraction == 1 else self.validation, config
        )
        if fraction == 1 or not self.validation.manifest.label.any():
            self.validation = replace_fakes_with_pseudo_fakes(self.validation)
        if fraction:
            self.testing = add_test_blends_if_no_fakes(self.testing)
        batch_sampler = DetectorBatchSampler(
            self.training.manifest,
            config.real_count,
            config.fake_count,
            fraction,
            config.seed,
            config.paired,
            config.balance,
            config.pairs_fakes,
        )
        training_samples = SampleDataset(self.training, config.pseudo_fakes, fraction, config.augment)
        self.fake_type_count = training_samples.fake_type_count
        super().__init__(
            TrainSet(training_samples, batch_sampler),
            EvalSet(
                SampleDataset(self.validation, config.pseudo_fakes), build_evaluation_requests(self.validation.manifest)
            ),
            loader_config,
        )

    def setup(self, stage: str) -> None:
        """On a GPU, cache the VAE reconstructions, which would take a loader worker seconds each."""
        if stage != "fit" or not self.uses_vae:
            return
        assert self.trainer and self.training.crop_config
        splits = [self.training, self.validation] if "pseudo_fake" in self.validation.manifest else [self.training]
        reals = [split.filter_rows(split.manifest.label == 0).open_crops() for split in splits]
        log_cache_size(sum(map(len, reals)) * self.training.crop_config.frames)
        if (device := self.trainer.strategy.root_device).type == "cuda":
            for crops in reals:
                cache_reconstructions(crops, device, self.trainer.global_rank, self.trainer.world_size)
            self.trainer.strategy.barrier()

    @property
    def fake_types(self) -> list[str]:
        """Return the dataset's fake types that training uses, in the order of `Batch.fake_types`."""
        manifest = self.training.manifest
        return [] if self.pseudo_fake_fraction == 1 else sorted(manifest.kind[manifest.label == 1].unique())

    @property
    def parent_train_indices(self) -> list[int]:
        """Return the indices of the validation samples that a parent run trained on."""
        return np.flatnonzero(self.validation.manifest.get("is_parent_train", [])).tolist()

    @property
    def validation_identity_count(self) -> int:
        return (
            self.validation.manifest.drop(self.parent_train_indices)
            .query("label == 0")
            .groupby(["dataset", "person"])
            .ngroups
        )

    def collect_training_masks(self, batch_count: int, grid: tuple[int, int]) -> Tensor:
        """Return the known masks of the first `batch_count` batches, real samples included, as (N, 1, *`grid`)."""
        samples, batch_sampler = self.train_set
        masks = []
        for batch_index in range(batch_count):
            batch = default_collate([samples[request] for request in batch_sampler(batch_index)])
            masks.append(downsample_masks(batch.mask[batch.has_mask], grid))
        return torch.cat(masks)


def add_test_blends_if_no_fakes(data: CropDataset) -> CropDataset:
    return data if data.manifest.label.any() else replace_fakes_with_test_blends(data)


def filter_fake_sources(data: CropDataset, sources: list[str] | None) -> CropDataset:
    """Drop train and val fakes outside `sources`. A source is a fake type, a key under `more`, or "data"."""
    if sources is None:
        return data
    manifest = data.manifest
    dataset = manifest.dataset.replace(manifest.dataset[0], "data")
    is_fake = manifest.label == 1
    choices = sorted({*dataset[is_fake], *manifest.kind[is_fake]})
    if unknown_sources := [name for name in sources if name not in choices]:
        raise UserError(
            f"detector.fakes_from: there are no fakes from {unknown_sources[0]}. Choices: {', '.join(choices)}"
        )
    return data.filter_rows(~is_fake | dataset.isin(sources) | manifest.kind.isin(sources) | (manifest.split == "test"))


def contains_grey_transform(transform: A.BasicTransform | A.BaseCompose | None) -> bool:
    """Return whether `transform` is an `A.ToGray` or contains one at any depth."""
    if isinstance(transform, A.BaseCompose):
        return any(map(contains_grey_transform, transform.transforms))
    return isinstance(transform, A.ToGray)


def _fit_out_of_distribution(reference: CropDataset, config: BatchConfig) -> OutOfDistribution:
    crops = reference.open_crops()
    textures = (compute_texture_features(crops[row].image) for row in sample_evenly(len(crops), MAX_REFERENCE_FACES))
    return OutOfDistribution.fit(textures, contains_grey_transform(config.augment))


def _require_split(data: CropDataset, name: str, pseudo_fake_fraction: float) -> CropDataset:
    split = data.select_split(name)
    if split.manifest.label.all():
        raise UserError(f"The {name} split has no real face. {_describe_group_counts(data.manifest)}")
    if not split.manifest.label.any() and not pseudo_fake_fraction:
        advice = "To train on real faces only, set self_blend.share=1."
        raise UserError(f"The {name} split has no fake face. {_describe_group_counts(data.manifest)} {advice}")
    return split


def _describe_group_counts(manifest: pd.DataFrame) -> str:
    real_count, fake_count = (manifest.group[manifest.label == label].nunique() for label in (0, 1))
    if real_count and fake_count:
        advice = "An identity, its fakes and their donors count as one. Add identities that share no donor."
    else:
        advice = "data=folder expects the directories real/ and fake/."
    return (
        f"Independent identities or videos: {real_count} with real faces, {fake_count} with fake faces. "
        f"Each of train, val and test requires both classes. {advice}"
    )
