"""The labels under which pages display the verdicts of a prediction record."""

from collections import Counter
from typing import NamedTuple, Self

from forgery.reports import PredictionRecord

NOT_JUDGED = "not judged"
LABELS = ("fake", "uncertain", "no verdict", "real", NOT_JUDGED)  # in the order in which they are listed


class Badge(NamedTuple):
    """The verdict on a file. `label` selects its colour."""

    text: str
    label: str

    @classmethod
    def from_record(cls, record: PredictionRecord) -> Self:
        """If only some faces were classified, the text counts them, and the file is not coloured as real."""
        counts = count_labels(record)
        label = next((label for label in LABELS if counts[label]), NOT_JUDGED)
        if 0 < counts[NOT_JUDGED] < counts.total():
            return cls(format_label_counts(counts), NOT_JUDGED if label == "real" else label)
        return cls(label, label)


def get_decisions(record: PredictionRecord) -> list[PredictionRecord]:
    """Return the tracks of a video's `record`, or the faces of an image's."""
    return record.get("tracks") or record["faces"]


def get_decision_label(decision: PredictionRecord) -> str:
    if "uncertain" in decision["flags"]:
        return "uncertain"
    return decision["verdict"] or (NOT_JUDGED if decision["flags"] else "no verdict")


def count_labels(record: PredictionRecord) -> Counter[str]:
    return Counter(map(get_decision_label, get_decisions(record)))


def format_label_counts(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[label]} {label}" for label in LABELS if counts[label])
