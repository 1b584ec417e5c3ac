"""Attribution metrics: closed-set on the faces of known classes, and open-set against the unknown fake types."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from forgery.evaluation.metrics import Roc, bootstrap_metrics, mark_metric_missing

UNSPECIFIED_TYPE = "fake"  # the `kind` of a fake whose dataset states no type


def compute_class_metrics(true_classes: np.ndarray, predicted_classes: np.ndarray) -> dict[str, float]:
    """Return the accuracy, and the mean F1 of the classes that occur in `true_classes`. Both are integer arrays."""
    class_count = max(true_classes.max(), predicted_classes.max()) + 1
    hits, true_counts, predicted_counts = (
        np.bincount(classes, minlength=class_count)
        for classes in (true_classes[true_classes == predicted_classes], true_classes, predicted_classes)
    )
    is_present = true_counts > 0
    f1 = 2 * hits[is_present] / (true_counts + predicted_counts)[is_present]
    return {"accuracy": float(hits.sum() / len(true_classes)), "macro_f1": float(f1.mean())}


def summarise_attribution(scores: pd.DataFrame, class_names: Sequence[str]) -> dict[str, Any]:
    """Summarise `scores`, which has the columns `kind`, `top_kind`, `predicted_kind` and `confidence`.

    A fake without a type is excluded, because it may or may not be of a known type.
    """
    is_unspecified = scores.kind == UNSPECIFIED_TYPE
    scores = scores.assign(
        unit=scores.groupby(["dataset", "person"]).ngroup(), is_unknown=~scores.kind.isin(class_names)
    )[~is_unspecified]
    known, unknown = scores[~scores.is_unknown], scores[scores.is_unknown]
    true_names = [name for name in class_names if (known.kind == name).any()] + sorted(unknown.kind.unique())
    counts = pd.crosstab(scores.kind, scores.top_kind).reindex(index=true_names, columns=class_names, fill_value=0)
    return {
        "n_known": len(known),
        "n_unknown": len(unknown),
        "n_without_type": int(is_unspecified.sum()),
        **_compute_closed_set_metrics(known, class_names),
        **_compute_open_set_auroc(scores),
        "by_kind": {name: _summarise_class(scores[scores.kind == name], known) for name in true_names},
        "confusion": {"true": true_names, "predicted": list(class_names), "counts": counts.to_numpy().tolist()},
    }


def _compute_closed_set_metrics(known: pd.DataFrame, class_names: Sequence[str]) -> dict[str, Any]:
    if known.empty:
        reason = "no test face is of a known class"
        return mark_metric_missing("accuracy", reason) | mark_metric_missing("macro_f1", reason)
    true, predicted = (pd.Index(class_names).get_indexer(known[column]) for column in ("kind", "top_kind"))
    return bootstrap_metrics(lambda rows: compute_class_metrics(true[rows], predicted[rows]), known.unit.to_numpy())


def _compute_open_set_auroc(scores: pd.DataFrame) -> dict[str, Any]:
    if scores.is_unknown.nunique() < 2:
        return mark_metric_missing("open_set_auroc", "needs test faces of both known and unknown types")
    novelty, is_unknown = -scores.confidence.to_numpy(), scores.is_unknown.to_numpy()

    def compute_auroc(rows: np.ndarray) -> dict[str, float]:
        has_both_classes = 0 < is_unknown[rows].sum() < len(rows)
        return {"open_set_auroc": Roc(novelty[rows], is_unknown[rows]).auc} if has_both_classes else {}

    return bootstrap_metrics(compute_auroc, scores.unit.to_numpy())


def _summarise_class(faces: pd.DataFrame, known: pd.DataFrame) -> dict[str, Any]:
    """Summarise `faces`, which have one true class. `known` holds the faces of all known classes."""
    summary = {"n_faces": len(faces), "unknown_rate": float((faces.predicted_kind != faces.top_kind).mean())}
    if faces.is_unknown.iloc[0]:
        return summary | _compute_open_set_auroc(pd.concat([known, faces]))
    return summary | {"recall": float((faces.top_kind == faces.kind).mean())}
