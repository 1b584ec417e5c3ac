"""Warnings that a result may be invalid. Reports show them above the informational notes."""

from typing import Literal, NamedTuple


class ResultWarning(NamedTuple):
    kind: Literal["leakage", "shortcut", "lost_files", "no_threshold", "dead_map", "unknown_training", "not_comparable"]
    text: str


def get_warning_texts(warnings: list[ResultWarning]) -> list[str]:
    return [warning.text for warning in warnings]
