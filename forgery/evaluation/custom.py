"""The metrics of the config group `metrics`. docs/extending.md describes their two interfaces."""

import copy
import inspect
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torchmetrics import Metric

from forgery.components import ComponentConfig, bind_component
from forgery.errors import UserError
from forgery.evaluation.metric_names import is_reserved_name
from forgery.evaluation.metrics import bootstrap_metrics, compute_mean_metrics, mark_metric_missing

SampleMetric = Callable[[Any, Any], Tensor]  # (Output, Batch) -> (B,), NaN where undefined
RANK_WEIGHT = 1e-8  # separates the float64 scores of up to ten million faces


@dataclass(frozen=True)
class CustomMetrics:
    score_metrics: dict[str, Metric] = field(default_factory=dict)
    sample_metrics: dict[str, SampleMetric] = field(default_factory=dict)
    lower_is_better: list[str] = field(default_factory=list)

    @classmethod
    def from_configs(cls, configs: Mapping[str, ComponentConfig], class_count: int | None = None) -> Self:
        """Build `configs`. `class_count` is that of an attribution model, or None for a binary detector."""
        metrics = cls()
        defaults = {"task": "multiclass", "num_classes": class_count} if class_count else {"task": "binary"}
        for name, config in configs.items():
            if not re.fullmatch(r"[A-Za-z]\w*", name) or is_reserved_name(name):
                raise UserError(f"metrics.{name}: expected a name of letters, digits and _ that is not built in")
            arguments = {key: value for key, value in config.items() if key != "higher_is_better"}
            factory = bind_component(arguments, f"metrics.{name}", **defaults)
            try:
                metric = factory() if inspect.isclass(factory.func) else factory
                if isinstance(metric, Metric):
                    _validate_score_metric(metric, class_count)
                    metrics.score_metrics[name] = metric
                else:
                    inspect.signature(metric).bind("output", "batch")
                    metrics.sample_metrics[name] = metric
            except (ValueError, TypeError, RuntimeError, IndexError) as error:
                raise UserError(
                    f"metrics.{name} must be a torchmetrics class for task={defaults['task']} with a scalar result, "
                    f"or a callable of (output, batch). {config['_target_']} failed: {error}"
                ) from error
            if config.get("higher_is_better", getattr(metric, "higher_is_better", None)) is False:
                metrics.lower_is_better.append(name)
        return metrics

    @property
    def names(self) -> list[str]:
        return [*self.score_metrics, *self.sample_metrics]

    def compute_sample_values(self, output: Any, batch: Any) -> dict[str, Tensor]:
        values_by_name = {}
        for name, metric in self.sample_metrics.items():
            values = metric(output, batch)
            if not isinstance(values, Tensor) or values.shape != batch.labels.shape:
                actual = f"shape {tuple(values.shape)}" if isinstance(values, Tensor) else type(values).__name__
                raise UserError(f"metrics.{name} must return a tensor of shape ({len(batch.labels)},), got {actual}")
            values_by_name[name] = values.float()
        return values_by_name


@dataclass(frozen=True)
class MetricEvaluator:
    """`metrics` with the per-face inputs of one split, which evaluates them on any subset of its faces."""

    metrics: CustomMetrics
    probabilities: np.ndarray  # (N,) of a fake, or (N, class_count)
    targets: np.ndarray  # (N,) class indices; -1 for an unknown type
    sample_values: dict[str, np.ndarray]

    def compute_values(self) -> dict[str, float]:
        """Return the metrics that are defined on all faces, without intervals."""
        finite = {name: values[np.isfinite(values)] for name, values in self.sample_values.items()}
        means = {name: float(values.mean()) for name, values in finite.items() if len(values)}
        return self._compute_score_metrics(np.arange(len(self.targets))) | means

    def summarise_subset(self, faces: pd.DataFrame) -> dict[str, Any]:
        """Evaluate the metrics on `faces`, which is indexed by face and has the bootstrap's column `unit`."""
        summary: dict[str, Any] = {}
        indices, units = faces.index.to_numpy(), faces.unit.to_numpy()
        if self.metrics.score_metrics:
            summary |= bootstrap_metrics(lambda rows: self._compute_score_metrics(indices[rows]), units)
        if self.sample_values:
            summary |= compute_mean_metrics(
                {name: values[indices] for name, values in self.sample_values.items()}, units
            )
        for name in self.metrics.names:
            if name not in summary:
                reason = (
                    "no face has a value" if name in self.sample_values else "needs two classes and a finite result"
                )
                summary |= mark_metric_missing(name, reason)
        return summary

    def _compute_score_metrics(self, indices: np.ndarray) -> dict[str, float]:
        indices = indices[self.targets[indices] >= 0]
        if len(np.unique(self.targets[indices])) < 2:  # torchmetrics returns 0 for an undefined AUROC or F1
            return {}
        inputs = torch.from_numpy(self.probabilities[indices]), torch.from_numpy(self.targets[indices])
        values = {name: float(_apply_metric(metric, *inputs)) for name, metric in self.metrics.score_metrics.items()}
        return {name: value for name, value in values.items() if math.isfinite(value)}


def to_strictly_monotonic(probabilities: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Shift `probabilities` by at most `RANK_WEIGHT`, so that they rank as `logits` where the sigmoid saturates."""
    values, ranks = np.unique(logits, return_inverse=True)
    return (1 - RANK_WEIGHT) * probabilities.astype(float) + RANK_WEIGHT * ranks / len(values)


def _apply_metric(metric: Metric, probabilities: Tensor, targets: Tensor) -> Tensor:
    """Return the result of `metric` on these inputs alone. Of a tuple such as (recall, threshold), return the first."""
    metric.distributed_available_fn = lambda: False  # the inputs are already gathered, and only rank 0 may get here
    metric.reset()
    metric.update(probabilities, targets)
    result = metric.compute()
    return result[0] if isinstance(result, tuple) else result


def _validate_score_metric(metric: Metric, class_count: int | None) -> None:
    """Run `metric` on separable examples, so that a wrong class fails before training."""
    targets = torch.arange(class_count or 2).repeat(2)
    probabilities = torch.nn.functional.one_hot(targets).double().softmax(dim=1)
    result = _apply_metric(copy.deepcopy(metric), probabilities if class_count else probabilities[:, 1], targets)
    if (shape := tuple(torch.as_tensor(result).shape)) not in ((), (1,)):
        raise ValueError(f"its result has shape {shape}")
