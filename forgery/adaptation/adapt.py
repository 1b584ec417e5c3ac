"""`forgery adapt`: copy a detector, with an extra output fitted to a few examples of a new fake type."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.special import bdtrc

from forgery.adaptation.examples import (
    DEFAULT_FALSE_ALARM_RATE,
    DEFAULT_MISS_RATE,
    collect_texture_features,
    count_real_identities,
    create_run_directory,
    load_examples,
    merge_training_fingerprints,
    score_main_faces,
    subtract_rows,
    validate_real_count,
    write_summary,
)
from forgery.adaptation.linear_probe import (
    PROBE_FALSE_ALARM_FRACTION,
    LabelledFeatures,
    LinearProbe,
    LinearProbeFitter,
)
from forgery.data.cache.prepare import CropDataset
from forgery.data.splits.audit import FILE_FORMAT_SHORTCUT, IMAGE_SIZE_SHORTCUT, measure_shortcuts
from forgery.data.splits.duplicates import label_connected_components
from forgery.data.splits.training_fingerprints import TrainingFingerprints
from forgery.detection.calibration import Calibration, compute_min_sample_size
from forgery.detection.checkpoint import (
    AddedOutput,
    DetectorMetadata,
    load_detector_checkpoint,
    save_compact_checkpoint,
)
from forgery.errors import UserError
from forgery.evaluation.metrics import compute_detection_metrics
from forgery.formats import FORMAT_VERSION
from forgery.inference.decisions import compute_mean_logit
from forgery.inference.detector import Detector
from forgery.inference.loading import load_scorer
from forgery.inference.video_search import FrameSelection
from forgery.reports.pages import format_metric
from forgery.storage.files import write_json

MIN_IDENTITIES_PER_CLASS = 8
FALSE_ALARM_SIGNIFICANCE = 0.01  # of the binomial test that rejects too many false alarms
FATAL_SHORTCUTS = (FILE_FORMAT_SHORTCUT, IMAGE_SIZE_SHORTCUT)
FakeType = Literal["edited", "generated"] | None


class Adaptation(NamedTuple):
    metadata: DetectorMetadata
    metrics: dict[str, dict[str, Any]]  # "before" and "after"
    notes: list[str]


def adapt_run(
    run: Path,
    reals: list[Path],
    fakes: list[Path],
    output_directory: Path,
    fake_type: FakeType,
    false_alarm_rate: float | None,
    frames: FrameSelection,
    device: str,
    trust: Sequence[str],
) -> list[str]:
    """Adapt `run` to `reals` and `fakes`, write the result to `output_directory`, and return the lines to print."""
    metadata, weights = load_detector_checkpoint(run, trust)
    with create_run_directory(output_directory) as checkpoint_path:
        data = validate_shortcuts(merge_related_groups(load_examples(reals, fakes, metadata, allow_adapted=True)))
        data = score_main_faces(data, Detector(load_scorer(run, device, trust, fast=False)), frames)
        metadata, metrics, notes = adapt_metadata(metadata, data, fake_type, false_alarm_rate)
        summary_lines = _format_metrics(metrics)
        save_compact_checkpoint(metadata, weights, checkpoint_path)
        write_json(output_directory / "adaptation.json", {"format": FORMAT_VERSION, **metrics})
        decision_rule = write_summary(output_directory, "Adaptation", metadata, summary_lines, notes)
    usage = f"Use it with: forgery predict {output_directory} INPUT --out DIR"
    return [*notes, *summary_lines, decision_rule, usage]


def adapt_metadata(
    metadata: DetectorMetadata, data: CropDataset, fake_type: FakeType = None, false_alarm_rate: float | None = None
) -> Adaptation:
    """Add an output fitted to the scored files in `data`. Raise an error if its cross-validation fails."""
    examples = _collect_labelled_features(data)
    identity_count = count_real_identities(data)
    base_calibration = metadata.calibration
    if false_alarm_rate is None:
        false_alarm_rate = base_calibration.false_alarm_rate or DEFAULT_FALSE_ALARM_RATE
        min_identity_count = compute_min_sample_size(false_alarm_rate)
        if identity_count < min_identity_count and false_alarm_rate < DEFAULT_FALSE_ALARM_RATE:
            data = data.add_note(
                f"Measuring a false-alarm rate of {false_alarm_rate:.1%} needs {min_identity_count} real identities, "
                f"but the files have {identity_count}, so the rate is {DEFAULT_FALSE_ALARM_RATE:.1%} instead."
            )
            false_alarm_rate = DEFAULT_FALSE_ALARM_RATE
    validate_real_count(data, false_alarm_rate)
    if base_calibration.threshold is None:
        real_logits = examples.logits[examples.labels == 0]
        base_calibration = base_calibration.fit_fake_threshold(real_logits, false_alarm_rate, identity_count)
    raised_threshold = base_calibration.compute_fake_threshold(1 / (1 - PROBE_FALSE_ALARM_FRACTION))
    base_calibration = replace(base_calibration, threshold=raised_threshold)
    probe = LinearProbeFitter(base_calibration, metadata.real_features)(examples)
    held_out = examples._replace(logits=probe.held_out_logits)
    _validate_false_alarms(held_out, base_calibration, false_alarm_rate)
    calibration = _tighten_thresholds(base_calibration, held_out, false_alarm_rate, identity_count)
    metrics = {
        "before": _compute_metrics(examples, metadata.calibration),
        "after": _compute_metrics(held_out, calibration),
    }
    _validate_auc(metrics["after"])
    return Adaptation(_add_probe(metadata, data, probe, fake_type, calibration), metrics, data.notes)


def merge_related_groups(data: CropDataset) -> CropDataset:
    """Merge the groups of `data` that share an identity or a file stem, as a fake is often named after its source."""
    manifest = data.manifest
    row_count = len(manifest)
    rows = np.arange(row_count)
    keys = [manifest.group, manifest.path.map(lambda path: Path(path).stem)]
    if "identity" in manifest:  # fakes are linked by identity too, unless it is a donor that many of them share
        is_common = manifest.groupby("identity").identity.transform("size") > row_count / 4
        keys.append(manifest.identity.mask(is_common & (manifest.label == 1), -1 - rows))
    edges = [[rows, row_count * index + pd.factorize(key)[0]] for index, key in enumerate(keys, 1)]
    groups = label_connected_components(np.concatenate(edges, axis=1), row_count * (len(keys) + 1))[:row_count]
    return replace(data, manifest=manifest.assign(group=groups))


def validate_shortcuts(data: CropDataset) -> CropDataset:
    """Raise an error if one of `FATAL_SHORTCUTS` separates the classes of `data`. Add a note for any other shortcut."""
    shortcuts = measure_shortcuts(data.manifest.assign(person=data.manifest.group), data.open_crops().read_corners)
    for name, shortcut in shortcuts.items():
        if not shortcut["alarm"]:
            continue
        message = f"Shortcut: {name} alone separates the reals from the fakes, with AUC {shortcut['auc']:.2f}"
        if name in FATAL_SHORTCUTS:
            raise UserError(
                f"{message}. The detector would learn that instead of the forgery. Use examples with the same {name}, "
                "or re-encode both classes in one format and at one size."
            )
        data = data.add_note(f"{message}, so the AUC after adaptation may be optimistic.")
    return data


def _collect_labelled_features(data: CropDataset) -> LabelledFeatures:
    manifest = data.manifest
    real_count, fake_count = (manifest.group[manifest.label == label].nunique() for label in (0, 1))
    if min(real_count, fake_count) < MIN_IDENTITIES_PER_CLASS:
        raise UserError(
            f"Adaptation needs at least {MIN_IDENTITIES_PER_CLASS} identities in each class (about 20 work well), but "
            f"the files have {real_count} real and {fake_count} fake. {' '.join(data.notes)}"
        )
    tracks = manifest.observations
    if tracks[0][0].features is None:
        raise UserError("`adapt` needs `Output.features`, but the model returns None. See docs/extending.md.")
    features = np.array([np.mean([observation.features for observation in track], axis=0) for track in tracks], float)
    logits = np.array([compute_mean_logit(track) for track in tracks])
    return LabelledFeatures(features, logits, manifest.label.to_numpy(), manifest.group.to_numpy())


def _validate_false_alarms(held_out: LabelledFeatures, calibration: Calibration, false_alarm_rate: float) -> None:
    """Raise an error if significantly more than `false_alarm_rate` of the real identities exceed the threshold."""
    is_real = held_out.labels == 0
    identity_logits = pd.Series(held_out.logits[is_real]).groupby(held_out.groups[is_real]).mean().to_numpy()
    false_alarm_count = int(np.count_nonzero(calibration.to_score(identity_logits) > calibration.threshold))
    rate = max(false_alarm_rate, calibration.false_alarm_rate or 0)
    if bdtrc(false_alarm_count - 1, len(identity_logits), rate) < FALSE_ALARM_SIGNIFICANCE:
        raise UserError(
            f"No run was written: {false_alarm_count} of {len(identity_logits)} held-out real identities are "
            f"classified as fake, but the false-alarm rate is {rate:.1%}. Check that --real and --fake are not "
            "exchanged. If they are correct, run `forgery calibrate` on the reals first."
        )


def _validate_auc(metrics: dict[str, Any]) -> None:
    """Raise an error unless the 95% interval of the AUC in `metrics` is above chance."""
    if not (interval := metrics["auc_interval"]):
        raise UserError(f"No run was written: the interval of the held-out AUC {metrics['auc_interval_reason']}.")
    if interval[0] <= 0.5:
        raise UserError(
            f"No run was written: the held-out AUC is {format_metric(metrics, 'auc')}, which is no better than "
            "chance. Check that --real and --fake are not exchanged, or add examples."
        )


def _tighten_thresholds(
    calibration: Calibration, held_out: LabelledFeatures, false_alarm_rate: float, identity_count: int
) -> Calibration:
    """Fit both thresholds to `held_out`. A stricter one in `calibration` is kept, as it covers the earlier data."""
    real_logits, fake_logits = (held_out.logits[held_out.labels == label] for label in (0, 1))
    fitted = calibration.fit_fake_threshold(real_logits, false_alarm_rate, identity_count)
    fitted = fitted.fit_real_threshold(fake_logits, calibration.miss_rate or DEFAULT_MISS_RATE)
    real_thresholds = [value for value in (calibration.real_threshold, fitted.real_threshold) if value is not None]
    return replace(
        fitted,
        threshold=max(calibration.threshold or 0, fitted.threshold or 0),
        miss_rate=fitted.miss_rate or calibration.miss_rate,
        real_threshold=min(real_thresholds, default=None),
    )


def _add_probe(
    metadata: DetectorMetadata, data: CropDataset, probe: LinearProbe, fake_type: FakeType, calibration: Calibration
) -> DetectorMetadata:
    """Return `metadata` with `probe` as an added output, with `calibration`, and with the fingerprints of `data`."""
    manifest = data.manifest
    is_real = manifest.label.to_numpy() == 0
    threshold_set_on = f"the cross-validated scores of the {is_real.sum()} reals that it was adapted to"
    if metadata.calibration.threshold is not None:
        threshold_set_on = f"{metadata.threshold_set_on}, then on {threshold_set_on}"
    added_output = AddedOutput(
        weight=torch.tensor(probe.weight).float(), bias=probe.bias, kind=fake_type, calibration_slope=calibration.slope
    )
    perceptual_hashes = torch.tensor(TrainingFingerprints.from_manifest(manifest).perceptual_hashes)
    trained_on = (
        f"{metadata.about.trained_on}; then adapted to {is_real.sum()} real and {(~is_real).sum()} fake examples"
    )
    updates = merge_training_fingerprints(metadata, data) | {
        "added_outputs": [*metadata.added_outputs, added_output],
        "calibration": calibration,
        "threshold_set_on": threshold_set_on,
        "out_of_distribution": metadata.out_of_distribution
        and metadata.out_of_distribution.extend_to_cover(collect_texture_features(data)),
        "validated_on": torch.tensor(np.setdiff1d(metadata.validated_on, manifest.digest)),
        "validated_pictures": subtract_rows(metadata.validated_pictures, perceptual_hashes),
        "adapted_on": torch.tensor(np.union1d(metadata.adapted_on, manifest.digest)),
        "adapted_pictures": torch.cat([metadata.adapted_pictures, perceptual_hashes]),
        "about": metadata.about.model_copy(update={"trained_on": trained_on}),
    }
    return metadata.model_copy(update=updates)


def _compute_metrics(examples: LabelledFeatures, calibration: Calibration) -> dict[str, Any]:
    metrics = compute_detection_metrics(examples.logits, examples.labels, examples.groups)
    if calibration.threshold is not None:
        is_positive = calibration.to_score(examples.logits) > calibration.threshold
        metrics["accused"] = int(is_positive[examples.labels == 0].sum())  # false positives
        metrics["caught"] = int(is_positive[examples.labels == 1].sum())  # true positives
    return metrics


def _format_metrics(metrics_by_stage: dict[str, dict[str, Any]]) -> list[str]:
    lines = []
    for stage, metrics in metrics_by_stage.items():
        line = f"{stage.capitalize()}: AUC {format_metric(metrics, 'auc')}."
        if "caught" in metrics:
            line += " Classified as fake: {caught} of {n_fake} fakes, and {accused} of {n_real} reals.".format(
                **metrics
            )
        lines.append(line)
    return [
        *lines,
        "“After” is cross-validated, with the files of an identity in one fold, and its scores set the thresholds. "
        "Brackets are 95% intervals.",
    ]
