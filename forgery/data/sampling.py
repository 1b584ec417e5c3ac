"""Training sample order as a pure function of seed, rank and step, so that a resumed run is reproducible."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

ORIGINAL_COLUMNS = ["dataset", "original_id", "frame"]  # equal for a real and the fakes that were made from it


class SampleRequest(NamedTuple):
    row: int
    seed: int  # seeds all randomness of this sample
    pseudo_fake: bool = False  # whether to generate a pseudo-fake from the row


@lru_cache(maxsize=32)
def _get_permutation(seed: int, stream: int, epoch: int, length: int) -> np.ndarray:
    return np.random.default_rng([seed, stream, epoch]).permutation(length)


def draw_requests(rows: np.ndarray, count: int, seed: int, stream: int, global_batch_index: int) -> list[SampleRequest]:
    """Return batch `global_batch_index` of `count` requests from repeated shuffles of `rows`.

    Each `stream` is an independent random sequence.
    """
    requests = []
    for position in range(global_batch_index * count, (global_batch_index + 1) * count):
        epoch, offset = divmod(position, len(rows))
        row = rows[_get_permutation(seed, stream, epoch, len(rows))[offset]]
        requests.append(
            SampleRequest(int(row), int(np.random.SeedSequence([seed, stream, position]).generate_state(1)[0]))
        )
    return requests


class DetectorBatchSampler:
    """A sampler of `real_count` reals and `fake_count` fakes per batch, `pseudo_fake_fraction` of them pseudo-fakes.

    A dataset's fraction of the fakes is proportional to its number of reals; otherwise the dataset would predict the
    class. `balance` above 0 oversamples small sources.
    """

    def __init__(
        self,
        manifest: pd.DataFrame,
        real_count: int,
        fake_count: int,
        pseudo_fake_fraction: float,
        seed: int,
        paired: bool = False,
        balance: float = 0,
        pairs_fakes: bool = False,
    ) -> None:
        """Create the sampler. With `paired`, pseudo-fakes use the same batch's reals and their augmentation seeds.

        With `pairs_fakes`, a batch has the reals that its fakes from the dataset were made from.
        """
        labels = manifest.label.to_numpy()
        self.seed, self.paired = seed, paired
        self.real_count, self.pseudo_fake_count = real_count, round(fake_count * pseudo_fake_fraction)
        self.fake_count = fake_count - self.pseudo_fake_count
        self.real_rows = np.flatnonzero(labels == 0)
        datasets = [rows for rows in manifest.groupby("dataset").indices.values() if labels[rows].any()]
        self.fake_rows_by_dataset = [rows[labels[rows] == 1] for rows in datasets]
        self.dataset_weights = np.array([(labels[rows] == 0).sum() or len(rows) for rows in datasets])
        self.original_rows = _find_original_rows(manifest) if pairs_fakes else None
        if balance:
            self.real_rows = _oversample_rows(manifest, 0, balance)
            self.fake_rows_by_dataset, self.dataset_weights = [_oversample_rows(manifest, 1, balance)], np.ones(1)

    def __call__(self, global_batch_index: int) -> list[SampleRequest]:
        """Return one batch. `global_batch_index` is step × world size + rank, so ranks interleave in one sequence."""
        reals = draw_requests(self.real_rows, self.real_count, self.seed, 0, global_batch_index)
        fakes = self._draw_fake_requests(global_batch_index) if self.fake_count else []
        if self.original_rows is not None:
            # A real without any fake keeps its position, or it would never be sampled.
            positions = [index for index, real in enumerate(reals) if self.original_rows[real.row] >= 0]
            counterparts = [fake._replace(row=int(self.original_rows[fake.row])) for fake in fakes]
            for index, real in zip(positions, [real for real in counterparts if real.row >= 0], strict=False):
                reals[index] = real
        originals = reals[: self.pseudo_fake_count] if self.paired else []
        originals = originals + draw_requests(
            self.real_rows, self.pseudo_fake_count - len(originals), self.seed, 2, global_batch_index
        )
        return reals + fakes + [request._replace(pseudo_fake=True) for request in originals]

    def _draw_fake_requests(self, global_batch_index: int) -> list[SampleRequest]:
        candidates = [
            draw_requests(rows, self.fake_count, self.seed, 1 + 2 * index, global_batch_index)
            for index, rows in enumerate(self.fake_rows_by_dataset)
        ]
        dataset_indices = np.random.default_rng([self.seed, global_batch_index]).choice(
            len(candidates), self.fake_count, p=self.dataset_weights / self.dataset_weights.sum()
        )
        return [candidates[dataset][position] for position, dataset in enumerate(dataset_indices)]


def _find_original_rows(manifest: pd.DataFrame) -> np.ndarray:
    """Return the row of each fake's real frame, and a real's own row if it has a fake. All other rows get -1."""
    groups, is_fake = manifest.groupby(ORIGINAL_COLUMNS).ngroup().to_numpy(), manifest.label.to_numpy() == 1
    real_rows = np.full(groups.max() + 1, -1)
    real_rows[groups[~is_fake]] = np.flatnonzero(~is_fake)
    return np.where(np.isin(groups, groups[is_fake]), real_rows[groups], -1)


def _oversample_rows(manifest: pd.DataFrame, label: int, balance: float) -> np.ndarray:
    """Return the rows of class `label`, repeated so that a source of n faces has weight n ** (1 - `balance`).

    A source is the reals of one dataset, or one fake type in it.
    """
    rows = np.flatnonzero(manifest.label == label)
    sizes = manifest.iloc[rows].groupby(["dataset", "kind"]).label.transform("size").to_numpy()
    repeats = np.diff(np.cumsum((sizes.max(initial=1) / sizes) ** balance).round(), prepend=0)
    return np.repeat(rows, repeats.astype(int))
