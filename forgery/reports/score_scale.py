"""The score axis of one file, divided into zones by the thresholds that the file was classified with."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from forgery.reports import PredictionRecord
from forgery.reports.verdicts import get_decisions

MIN_DIGITS, MAX_DIGITS = 3, 8


class Zone(NamedTuple):
    name: str
    start: float
    end: float
    colour: str


@dataclass(frozen=True)
class ScoreScale:
    """A piecewise linear axis. Its zones have equal length, because the fake zone is often too narrow for its name."""

    zones: list[Zone]
    digit_count: int

    @classmethod
    def from_record(cls, record: PredictionRecord) -> Self:
        real_threshold, fake_threshold = record["thresholds"]["real"], record["thresholds"]["fake"]
        scores = [decision["score"] for decision in get_decisions(record)]
        digit_count = select_precision([0, 1, *scores], [real_threshold, fake_threshold])
        if fake_threshold is None:
            return cls([Zone("no verdict", 0, 1, "#eceff3")], digit_count)
        zones = [
            Zone("real", 0, real_threshold or 0, "#d5efdc"),
            Zone("uncertain", real_threshold or 0, fake_threshold, "#fdf1cf"),
            Zone("fake", fake_threshold, 1, "#f9d4d4"),
        ]
        return cls([zone for zone in zones if zone.start < zone.end], digit_count)

    def to_percent(self, score: float) -> float:
        edges = [0, *(zone.end for zone in self.zones)]
        return round(float(np.interp(score, edges, np.linspace(0, 100, len(edges)))), 2)

    def format_score(self, score: float) -> str:
        return f"{score:.{self.digit_count}f}"


def select_precision(scores: Collection[float], thresholds: Iterable[float | None]) -> int:
    """Return the fewest decimal digits at which none of `scores` rounds to the same value as a different threshold."""
    pairs = [(score, threshold) for threshold in thresholds if threshold is not None for score in scores]
    for digit_count in range(MIN_DIGITS, MAX_DIGITS):
        if all(a == b or round(a, digit_count) != round(b, digit_count) for a, b in pairs):
            return digit_count
    return MAX_DIGITS
