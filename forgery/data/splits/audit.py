"""Detection of metric inflation in a dataset: leakage between splits, and shortcuts that separate the classes."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from forgery.evaluation.metrics import Roc
from forgery.result_warnings import ResultWarning, get_warning_texts

MAX_SHORTCUT_FACES = 4000
FOLD_COUNT = 4
MIN_ALARM_AUC = 0.75
MAX_LEAK_EXAMPLES = 5
# The keys of `shortcuts` in audit.json and metrics.json. Reports also show them.
FILE_FORMAT_SHORTCUT = "file format"
IMAGE_SIZE_SHORTCUT = "image size"
JPEG_QUALITY_SHORTCUT = "JPEG quality"
CORNER_PATCH_SHORTCUT = "a corner patch"


def audit_dataset(manifest: pd.DataFrame, read_corners: Callable[[int], np.ndarray]) -> dict[str, Any]:
    """Return the content of audit.json. `read_corners(row)` returns the four corner patches of a row of `manifest`."""
    counts = manifest.groupby(["dataset", "split", "kind"], observed=True).size().rename("faces").reset_index()
    audit = {
        "counts": counts.to_dict("records"),
        "leaks": _find_leaks(manifest),
        "shortcuts": measure_shortcuts(manifest, read_corners),
    }
    audit["warnings"] = get_warning_texts(build_audit_warnings(audit))
    if "identity" in manifest:
        audit["recurring"] = _count_recurring_identities(manifest)
    return audit


def build_audit_warnings(audit: dict[str, Any]) -> list[ResultWarning]:
    leak_warnings = [
        ResultWarning(
            "leakage", f"Leakage: {name} in more than one split: {leak['count']}, such as {leak['examples'][0]}."
        )
        for name, leak in audit["leaks"].items()
        if leak["count"]
    ]
    return leak_warnings + [
        ResultWarning("shortcut", f"Shortcut: {name} alone separates the classes with AUC {shortcut['auc']:.2f}.")
        for name, shortcut in audit["shortcuts"].items()
        if shortcut["alarm"]
    ]


def _count_recurring_identities(manifest: pd.DataFrame) -> dict[str, int]:
    """Count the matched identities that occur under several `person` names in `manifest`."""
    matched = manifest[manifest.identity >= 0]
    name_counts = matched.drop_duplicates(["identity", "scope", "person"]).identity.value_counts()
    recurring = name_counts[name_counts > 1]
    return {"people": len(recurring), "names": int(recurring.sum()), "most": int(max(name_counts, default=0))}


def _find_leaks(manifest: pd.DataFrame) -> dict[str, Any]:
    faces = manifest[["scope", "name", "split", "person", "digest", "near_duplicate_id"]]
    has_donor = manifest.donor != ""
    faces_and_donors = pd.concat([faces, faces[has_donor].assign(person=manifest.donor[has_donor])])
    leaks = {  # audit.json and metrics.json store these keys
        "identical files": _find_cross_split_groups(faces, ["digest"]),
        "sets of near-identical images": _find_cross_split_groups(faces, ["near_duplicate_id"]),
        "people or source videos": _find_cross_split_groups(faces_and_donors, ["scope", "person"]),
    }
    if "identity" in manifest:
        leaks["people matched by their faces"] = _find_cross_split_groups(
            manifest[manifest.identity >= 0], ["identity"]
        )
    return leaks


def _find_cross_split_groups(faces: pd.DataFrame, key_columns: list[str]) -> dict[str, Any]:
    distinct = faces.drop_duplicates([*key_columns, "split"])
    groups = distinct[distinct.duplicated(key_columns, keep=False)].groupby(key_columns)
    examples = [
        " and ".join(f"{face.name} ({face.split})" for face in group.itertuples())
        for _, group in islice(groups, MAX_LEAK_EXAMPLES)
    ]
    return {"count": groups.ngroups, "examples": examples}


def measure_shortcuts(manifest: pd.DataFrame, read_corners: Callable[[int], np.ndarray]) -> dict[str, Any]:
    """Return each shortcut's cross-validated `auc` on `manifest`, and whether it reaches the `alarm` threshold."""
    if manifest.label.nunique() < 2:
        return {}
    faces = manifest.sample(frac=1, random_state=0).groupby("label").head(MAX_SHORTCUT_FACES // 2)
    patches = np.stack([read_corners(row) for row in faces.index]).astype(float)
    # Pixel gradients reveal a watermark on any background.
    gradients = np.concatenate([np.diff(patches, axis=axis).reshape(len(faces), 4, -1) for axis in (2, 3)], axis=2)
    feature_sets = {
        FILE_FORMAT_SHORTCUT: [pd.get_dummies(faces.encoding).to_numpy(float)],
        IMAGE_SIZE_SHORTCUT: [np.c_[_encode_quantile_bins(faces.width), _encode_quantile_bins(faces.height)]],
        JPEG_QUALITY_SHORTCUT: [_encode_quantile_bins(faces.quantiser)],
        CORNER_PATCH_SHORTCUT: [
            np.c_[np.tanh(corner / 8), np.tanh(np.abs(corner) / 8)] for corner in gradients.transpose(1, 0, 2)
        ],
    }
    labels = faces.label.to_numpy()
    folds = pd.factorize(faces.person)[0] % FOLD_COUNT
    # The standard error of a chance-level AUC, where all frames of one identity count as one sample.
    real_count, fake_count = (faces.person[labels == label].nunique() for label in (0, 1))
    standard_error = ((real_count + fake_count + 1) / (12 * real_count * fake_count)) ** 0.5
    threshold = max(MIN_ALARM_AUC, min(0.5 + 3 * standard_error, 0.99))
    aucs = {
        name: max(_compute_cross_validated_auc(features, labels, folds) for features in candidates)
        for name, candidates in feature_sets.items()
    }
    return {name: {"auc": auc, "alarm": auc >= threshold} for name, auc in aucs.items()}


def _encode_quantile_bins(values: pd.Series) -> np.ndarray:
    edges = np.unique(values.quantile(np.linspace(0, 1, 17), interpolation="nearest"))
    return np.c_[values.to_numpy()[:, None] > edges, values.to_numpy()[:, None] == edges].astype(float)


def _compute_cross_validated_auc(features: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> float:
    """Return the mean held-out AUC of a ridge classifier over `folds`, or 0.5 if no fold has both classes."""
    aucs = []
    for fold in range(FOLD_COUNT):
        is_held_out = folds == fold
        if len(set(labels[is_held_out])) == len(set(labels[~is_held_out])) == 2:
            centred = features[~is_held_out] - features[~is_held_out].mean(axis=0)
            penalty = 0.1 * len(centred) * np.eye(centred.shape[1])
            weights = np.linalg.solve(centred.T @ centred + penalty, centred.T @ labels[~is_held_out])
            aucs.append(Roc((features[is_held_out] @ weights).round(9), labels[is_held_out]).auc)
    return float(np.mean(aucs)) if aucs else 0.5
