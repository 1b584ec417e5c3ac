"""Reports: HTML pages, tables, plots, overlays and wandb panels."""

from typing import Any

PredictionRecord = dict[str, Any]  # one line of predictions.jsonl, or an entry of its `faces` or `tracks`
