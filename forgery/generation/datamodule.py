"""The LightningDataModule of the generators."""

import logging
import math
from functools import partial

import numpy as np

from forgery.data.cache.prepare import CropDataset
from forgery.data.dataset import build_evaluation_requests
from forgery.data.sampling import draw_requests
from forgery.errors import UserError
from forgery.faces.reconstruct import Reconstructor
from forgery.generation.face_cache import FaceCache
from forgery.generation.metadata import GeneratorMetadata
from forgery.generation.pairs import (
    AbmDataset,
    BlenderDataset,
    PairDataset,
    VfrnDataset,
    VfrnEvaluationDataset,
)
from forgery.training.datamodule import EvalSet, LoaderConfig, TrainDataModule, TrainSet

logger = logging.getLogger(__name__)

MAX_VAL_FACES = 512


class GeneratorDataModule(TrainDataModule):
    def __init__(
        self,
        data: CropDataset,
        metadata: GeneratorMetadata,
        reconstructor: Reconstructor,
        batch_size: int,
        seed: int,
        loader_config: LoaderConfig,
    ) -> None:
        train_split, val_split, self.testing = (data.select_split(name) for name in ("train", "val", "test"))
        face_counts = [len(split.manifest) for split in (train_split, val_split, self.testing)]
        if not all(face_counts):
            raise UserError(
                f"task={metadata.task} requires non-empty train, val and test splits, but their face counts are "
                f"{face_counts}. Provide at least three unrelated identities or clips."
            )
        batch_sampler = partial(draw_requests, np.arange(len(train_split.manifest)), batch_size, seed, 0)
        val_stride = math.ceil(len(val_split.manifest) / MAX_VAL_FACES)
        super().__init__(
            TrainSet(build_pair_dataset(metadata, train_split, reconstructor, is_training=True), batch_sampler),
            EvalSet(
                build_pair_dataset(metadata, val_split, reconstructor),
                build_evaluation_requests(val_split.manifest)[::val_stride],
            ),
            loader_config,
        )


def select_usable_faces(
    data: CropDataset, reconstructor: Reconstructor, task: str, max_yaw: float | None
) -> CropDataset:
    """Drop the faces beyond `max_yaw` degrees and, unless `task` is abm, those that have no second frame to pair with.

    A face that is paired with itself would teach, and measure, only copying.
    """
    if max_yaw is not None:
        is_within_limit = np.abs(FaceCache(data, reconstructor).read_yaws()) <= max_yaw
        data = _filter_with_note(data, is_within_limit, f"Excluded faces beyond task.max_yaw={max_yaw:g} degrees")
        if data.manifest.empty:
            raise UserError(f"All {len(is_within_limit)} faces have a yaw beyond task.max_yaw={max_yaw:g} degrees.")
    if task == "abm":
        return data
    has_pair = data.manifest.duplicated(["dataset", "person", "split"], keep=False).to_numpy()
    if not has_pair.any():
        raise UserError(
            f"task={task} requires several frames per identity, but each of the {len(has_pair)} identities has 1. "
            "Provide clips, or one subdirectory per identity."
        )
    return _filter_with_note(data, has_pair, f"Excluded identities with one image, which task={task} cannot pair")


def _filter_with_note(data: CropDataset, row_mask: np.ndarray, description: str) -> CropDataset:
    if row_mask.all():
        return data
    note = f"{description}: {np.count_nonzero(~row_mask)}."
    logger.info(note)
    return data.filter_rows(row_mask).add_note(note)


def build_pair_dataset(
    metadata: GeneratorMetadata, data: CropDataset, reconstructor: Reconstructor, is_training: bool = False
) -> PairDataset:
    if metadata.task == "vfrn":
        dataset_class = VfrnDataset if is_training else VfrnEvaluationDataset
        return dataset_class(data, reconstructor, is_training, metadata.network["guidance"], metadata.network["warp"])
    if metadata.task == "blender":
        return BlenderDataset(data, reconstructor, is_training, metadata.network["warp"])
    return AbmDataset(data, reconstructor, is_training)
