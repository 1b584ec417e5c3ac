"""AUC differences between methods that scored the same faces, by a paired bootstrap over identities."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import stdtr, stdtrit

from forgery.evaluation.metrics import MIN_BOOTSTRAP_IDENTITIES

RESAMPLE_COUNT = 1000
MAX_BLOCK_ELEMENTS = 20_000_000  # limits the number of resamples in memory


class Difference(NamedTuple):
    a: int
    b: int
    difference: float  # a's AUC minus b's
    interval: list[float] | None  # 95%, for this pair alone
    p: float | None  # two-sided, with Holm's correction for the number of pairs
    p_uncorrected: float | None


def compute_paired_differences(
    method_scores: Sequence[np.ndarray], labels: np.ndarray, identities: np.ndarray
) -> list[Difference]:
    """Test every pair of `method_scores`, each of shape (seeds, faces). A method's AUC is its mean over seeds."""
    names, identity_indices = np.unique(identities, return_inverse=True)
    identity_count = len(names)
    draw_counts = np.random.default_rng(0).multinomial(
        identity_count, np.full(identity_count, 1 / identity_count), RESAMPLE_COUNT
    )
    draw_counts = np.vstack([np.ones(identity_count), draw_counts])  # row 0 is the original sample
    aucs = [
        np.mean([compute_resampled_aucs(scores, labels, identity_indices, draw_counts) for scores in seeds], axis=0)
        for seeds in method_scores
    ]
    pairs = []
    for a, b in combinations(range(len(method_scores)), 2):
        differences = aucs[a] - aucs[b]
        difference = float(differences[0])
        if identity_count < MIN_BOOTSTRAP_IDENTITIES:
            pairs.append(Difference(a, b, difference, None, None, None))
            continue
        # Student's t on the bootstrap's standard error. Percentile intervals over-reject with few identities.
        standard_error = float(np.nanstd(differences[1:], ddof=1) * (identity_count / (identity_count - 1)) ** 0.5)
        p = (
            float(2 * stdtr(identity_count - 1, -abs(difference) / standard_error))
            if standard_error
            else float(difference == 0)
        )
        margin = float(stdtrit(identity_count - 1, 0.975)) * standard_error
        pairs.append(Difference(a, b, difference, [difference - margin, difference + margin], p, p))
    if identity_count < MIN_BOOTSTRAP_IDENTITIES:
        return pairs
    return [
        pair._replace(p=p)
        for pair, p in zip(pairs, apply_holm_correction([pair.p or 0 for pair in pairs]), strict=True)
    ]


def compute_resampled_aucs(
    scores: np.ndarray, labels: np.ndarray, identity_indices: np.ndarray, draw_counts: np.ndarray
) -> np.ndarray:
    """Return one AUC per row of `draw_counts` (resamples, identities), or NaN if the row lacks a class."""
    values, rank = np.unique(scores, return_inverse=True)
    real, fake = (
        sparse.csr_array(((labels == label) * 1.0, (rank, identity_indices)), (len(values), draw_counts.shape[1]))
        for label in (0, 1)
    )
    aucs = []
    for block in np.array_split(draw_counts, max(len(draw_counts) * len(values) // MAX_BLOCK_ELEMENTS, 1)):
        reals, fakes = real @ block.T, fake @ block.T  # counts per distinct score
        concordant_counts = (fakes * (reals.cumsum(axis=0) - reals / 2)).sum(axis=0)
        pairs = reals.sum(axis=0) * fakes.sum(axis=0)
        aucs.append(concordant_counts / np.where(pairs > 0, pairs, np.nan))
    return np.concatenate(aucs)


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    corrected = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return corrected.clip(max=1)[np.argsort(order)].tolist()
