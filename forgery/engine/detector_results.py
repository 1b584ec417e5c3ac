"""Evaluation of a detector on its test split: scores, metrics, galleries and the report."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from forgery.data.cache.prepare import CropDataset
from forgery.data.dataset import SampleDataset, build_evaluation_requests
from forgery.data.robustness import DegradationLevel
from forgery.data.splits.audit import build_audit_warnings
from forgery.detection.attribution import compute_confidence
from forgery.detection.checkpoint import DetectorMetadata, load_network
from forgery.detection.complexity import measure_complexity
from forgery.detection.module import COLLAPSED_MAP_WARNING, DetectorModule, ObjectiveConfig, is_map_collapsed
from forgery.engine.breakdown import align_to_faces
from forgery.engine.file_verdicts import predict_file_verdicts
from forgery.engine.galleries import save_galleries
from forgery.engine.session import Session
from forgery.engine.trainer import build_schedule
from forgery.errors import UserError
from forgery.evaluation.attribution import summarise_attribution
from forgery.evaluation.maps import CURVE_THRESHOLDS, MAP_METRICS, PIXEL_METRICS
from forgery.evaluation.summary import compare_with_parent, compute_aucs, summarise_scores, summarise_verdicts
from forgery.protocols import PROTOCOL_DESCRIPTIONS
from forgery.reports.robustness import format_robustness_lines
from forgery.result_warnings import ResultWarning
from forgery.runs.metrics_migrations import get_backbone_name
from forgery.storage.files import write_atomically
from forgery.storage.tables import write_csv
from forgery.training.datamodule import EvalSet
from forgery.training.module import Results

logger = logging.getLogger(__name__)

SCORE_COLUMNS = ["dataset", "name", "frame", "person", "video", "kind", "label", "whole"]
MAX_FEATURE_ROWS = 100_000  # the features of a larger test split are not kept in memory
NO_UNKNOWN_THRESHOLD_WARNING = (
    "This model calls no face unknown: its val split had fewer than 1 / attribution.reject_rate faces."
)


def score_and_publish(
    session: Session,
    module: DetectorModule,
    data: CropDataset,
    degradations: list[DegradationLevel],
    audit: dict[str, Any],
    extra_metrics: dict[str, Any],
    breakdown: pd.DataFrame,
) -> None:
    """Score `data` and write all result files. `extra_metrics` are added to metrics.json."""
    settings = session.settings
    metadata = module.metadata
    output_directory = session.run_directory.path
    test_set = EvalSet(SampleDataset(data), build_evaluation_requests(data.manifest))
    module.keeps_features = len(data.manifest) <= MAX_FEATURE_ROWS
    module.keeps_pixel_metrics = True
    results = session.evaluate_module(module, test_set)
    module.keeps_features = module.keeps_pixel_metrics = False
    if non_finite_count := np.count_nonzero(~np.isfinite(results["logit"])):
        raise UserError(
            f"{non_finite_count} of {len(results['logit'])} logits are NaN or infinite for "
            f"checkpoint={settings.checkpoint or output_directory}. Its weights are damaged, or its training diverged."
        )
    if degradations:
        extra_metrics = extra_metrics | {"robustness": _compute_robustness_curves(session, module, data, degradations)}
    parent_logits = _compute_parent_logits(session, test_set) if settings.init_from else None
    if not session.trainer.is_global_zero:
        predict_file_verdicts(session, module, data, results)  # its shard, while rank 0 computes the metrics
        return
    evaluator = module.build_metric_evaluator(results)
    scores = _build_score_table(data, results, metadata).assign(**evaluator.sample_values)
    summary = summarise_scores(
        scores,
        metadata.calibration.threshold,
        settings.protocol,
        evaluator.summarise_subset,
        align_to_faces(breakdown, data.manifest),
    )
    summary |= _compute_map_threshold_curves(results) | measure_complexity(module.network, metadata.crop)
    if evaluator.metrics.names:
        summary |= {"custom_metrics": evaluator.metrics.names, "lower_is_better": evaluator.metrics.lower_is_better}
    if metadata.attribution:
        summary["attribution"] = summarise_attribution(scores, metadata.attribution.class_names)
    write_csv(output_directory / "scores.csv", scores)
    if "features" in results:
        with write_atomically(output_directory / "features.npy") as partial_path:
            np.save(partial_path, results["features"])
    if parent_logits is not None:
        extra_metrics = extra_metrics | {"parent": compare_with_parent(scores, parent_logits)}
    galleries = save_galleries(module, test_set, scores, output_directory)
    verdicts = predict_file_verdicts(session, module, data, results)
    for dataset, verdict_counts in summarise_verdicts(verdicts).items():
        summary["by_dataset"][dataset]["files"] = verdict_counts
    write_csv(output_directory / "verdicts.csv", verdicts)
    metrics: dict[str, Any] = {
        "test": summary,
        "about": _describe_evaluation(session, metadata, scores),
        "calibration": asdict(metadata.calibration),
        "galleries": galleries,
        "audit": audit,
    }
    warnings = [*data.caveats, *build_audit_warnings(audit)]
    if metadata.attribution and metadata.attribution.min_confidence is None:
        warnings.append(ResultWarning("no_threshold", NO_UNKNOWN_THRESHOLD_WARNING))
    if settings.stage == "train" and is_map_collapsed(results):
        warnings.insert(0, ResultWarning("dead_map", COLLAPSED_MAP_WARNING))
    session.publish_results(metrics | extra_metrics, data.notes, warnings)


def _build_score_table(data: CropDataset, results: Results, metadata: DetectorMetadata) -> pd.DataFrame:
    manifest, calibration = data.manifest, metadata.calibration
    scores = manifest[SCORE_COLUMNS].assign(score=calibration.to_score(results["logit"]), logit=results["logit"])
    if "map_mean" in results:
        scores = scores.assign(has_mask=results["has_mask"], map_mean=results["map_mean"])
        scores = scores.assign(**{name: np.where(results["has_mask"], results[name], np.nan) for name in MAP_METRICS})
    scores = scores.assign(family=manifest.family, digest=manifest.digest)
    scores = scores.assign(**{name: results[name] for name in PIXEL_METRICS if name in results})
    if not (attribution := metadata.attribution):
        return scores
    class_logits = results["class_logits"]
    return scores.assign(
        top_kind=attribution.find_top_classes(class_logits),
        predicted_kind=attribution.classify_faces(class_logits),
        confidence=compute_confidence(class_logits),
    )


def _compute_map_threshold_curves(results: Results) -> dict[str, Any]:
    if "map_mean" not in results or not results["has_mask"].any():
        return {}
    curves = {
        name: values[results["has_mask"]].mean(axis=0).tolist()
        for name, values in results.items()
        if name.startswith("pbca_by_")
    }
    return {"map_thresholds": {"threshold": list(CURVE_THRESHOLDS), **curves}}


def _describe_evaluation(session: Session, metadata: DetectorMetadata, scores: pd.DataFrame) -> dict[str, str]:
    settings = session.settings
    description = metadata.about.to_display_dict() | {
        "backbone": get_backbone_name(metadata.model),
        "threshold set on": metadata.threshold_set_on,
        "tested on": ", ".join(scores.dataset.unique()),
        "protocol": PROTOCOL_DESCRIPTIONS[settings.protocol],
    }
    if settings.checkpoint or settings.stage == "train":
        description["checkpoint"] = settings.checkpoint or f"step {metadata.step}, the best on validation"
    if (scores.video != "").any():
        description["frames a video"] = str(settings.frames or "one a second")
    return description


def _compute_parent_logits(session: Session, test_set: EvalSet) -> np.ndarray:
    settings = session.settings
    metadata, network = load_network(Path(settings.init_from or ""), settings.trust)
    module = DetectorModule(network, metadata, ObjectiveConfig(), build_schedule(settings))
    return session.evaluate_module(module, test_set)["logit"]


def _compute_robustness_curves(
    session: Session, module: DetectorModule, data: CropDataset, degradations: list[DegradationLevel]
) -> dict[str, Any]:
    """Return, by degradation name, the levels and the frame and video AUC at each level, overall and by dataset."""
    settings = session.settings
    if data.manifest.label.nunique() < 2:
        raise UserError(
            f"detector.robustness needs both reals and fakes in the test split, "
            f"got only label={data.manifest.label.iloc[0]}"
        )
    curves: dict[str, Any] = {}
    for degradation in degradations:
        degraded_set = EvalSet(SampleDataset(data, degrade=degradation), build_evaluation_requests(data.manifest))
        logits = session.evaluate_module(module, degraded_set)["logit"]
        level_aucs = compute_aucs(data.manifest.assign(logit=logits), settings.protocol)
        for line in format_robustness_lines(degradation.name, degradation.level, level_aucs):
            logger.info("%s", line)
        curve = curves.setdefault(
            degradation.name, {"level": [], "by_dataset": {name: {} for name in level_aucs["by_dataset"]}}
        )
        curve["level"].append(degradation.level)
        for series, aucs in [
            (curve, level_aucs),
            *zip(curve["by_dataset"].values(), level_aucs["by_dataset"].values(), strict=True),
        ]:
            for name in ("auc", "video_auc"):
                series.setdefault(name, []).append(aucs[name])
    return curves
