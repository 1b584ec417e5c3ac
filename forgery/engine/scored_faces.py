"""Access to the test faces of a finished detector run, which are cropped again from its data."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from forgery.components import validate_trust
from forgery.config.settings import Settings, parse_settings
from forgery.data.cache.blind_crops import recrop_test_split_blind
from forgery.data.cache.prepare import CropDataset, prepare_crops
from forgery.data.dataset import Sample, SampleDataset, build_evaluation_requests
from forgery.data.sampling import SampleRequest
from forgery.detection.datamodule import add_test_blends_if_no_fakes
from forgery.engine.datasets import build_crop_config
from forgery.engine.listings import Listings
from forgery.environment import CPU_COUNT
from forgery.errors import UserError
from forgery.formats import FrameSampling
from forgery.runs.directory import RunDirectory
from forgery.storage.tables import FACE_KEY_COLUMNS, read_scores


class ScoredFaces:
    """A mapping from a row index of scores.csv to the crop and its mask, or None if there is no mask."""

    def __init__(self, run_directory: RunDirectory, trust: Sequence[str]) -> None:
        settings = parse_settings(run_directory.read_config())
        scores = read_scores(run_directory.path / "scores.csv")
        validate_trust([settings.data, settings.more, settings.test], trust, run_directory.path)
        self.checkpoint = Path(settings.checkpoint or run_directory.path)
        data = _prepare_scored_files(settings, scores, run_directory.frame_sampling)
        data = add_test_blends_if_no_fakes(data) if settings.self_blend.share else data
        indexed_keys = data.manifest[FACE_KEY_COLUMNS].reset_index()
        rows = scores[FACE_KEY_COLUMNS].merge(indexed_keys, "left", FACE_KEY_COLUMNS)["index"]
        if rows.isna().any():
            raise UserError(
                f"{rows.isna().sum()} of the {len(rows)} faces in {run_directory.path / 'scores.csv'} "
                "are no longer in its data"
            )
        self.samples = SampleDataset(data)
        self.requests = build_evaluation_requests(data.manifest)[rows.to_numpy(int)]
        self.data = replace(data, manifest=data.manifest.iloc[rows].reset_index(drop=True))

    def get_sample(self, row: int) -> Sample:
        return self.samples[SampleRequest(*self.requests[row].tolist())]

    def __getitem__(self, row: int) -> tuple[np.ndarray, np.ndarray | None]:
        sample = self.get_sample(row)
        return sample.image.numpy(), sample.mask.numpy() if sample.has_mask else None


def _prepare_scored_files(settings: Settings, scores: pd.DataFrame, sampling: FrameSampling) -> CropDataset:
    """Crop the files that `scores` lists. They define the test split, so the split is not recomputed."""
    listings = Listings(settings)
    for listing in listings.test_only if settings.stage == "train" else listings.all:
        listing.keep_test_files()
    data = prepare_crops(
        listings.all, build_crop_config(settings), settings.frames, CPU_COUNT, settings.protocol, sampling
    )
    file_columns = ["dataset", "name"]
    data = data.filter_rows(
        pd.MultiIndex.from_frame(data.manifest[file_columns]).isin(pd.MultiIndex.from_frame(scores[file_columns]))
    )
    data = replace(data, manifest=data.manifest.assign(split="test"))
    return recrop_test_split_blind(data, listings.all, settings.frames, CPU_COUNT, settings.protocol, sampling)
