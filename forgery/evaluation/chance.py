"""Identification of test results that are not significantly better than chance."""

from collections import defaultdict
from typing import Any


def is_at_chance(metrics: dict[str, Any]) -> bool:
    """Return whether `metrics["auc"]` is not significantly above 0.5, at the 95% level."""
    if metrics.get("auc") is None:
        return False
    if interval := metrics.get("auc_interval"):
        return bool(interval[0] <= 0.5)
    # Too few identities for a bootstrap. The Mann-Whitney standard error assumes independent faces, so it is a minimum.
    real_count, fake_count = metrics["n_real"], metrics["n_fake"]
    standard_error = ((real_count + fake_count + 1) / (12 * real_count * fake_count)) ** 0.5
    return bool(metrics["auc"] - 1.96 * standard_error <= 0.5)


def describe_chance_result(test_metrics: dict[str, Any]) -> str:
    """Return a sentence that names the datasets of `test_metrics` whose AUC is at chance, or "" if there are none."""
    datasets = [name for name, metrics in test_metrics.get("by_dataset", {}).items() if is_at_chance(metrics)]
    description = f"The AUC on {', '.join(datasets)} is at chance: it does not exceed 0.5 with 95% confidence."
    return description if datasets else ""


def describe_chance_results(test_metrics_by_run: dict[str, dict[str, Any]]) -> list[str]:
    """Return each distinct result of `describe_chance_result`, prefixed with the names of its runs."""
    names_by_description = defaultdict(list)
    for name, test_metrics in test_metrics_by_run.items():
        names_by_description[describe_chance_result(test_metrics)].append(name)
    return [f"{', '.join(names)}: {description}" for description, names in names_by_description.items() if description]
