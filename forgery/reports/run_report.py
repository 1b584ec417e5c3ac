"""A run's report.html, built only from its metrics.json and gallery images."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from forgery.detection.calibration import Calibration
from forgery.errors import UserError
from forgery.evaluation.chance import describe_chance_result
from forgery.formats import DETECTOR_TASKS
from forgery.reports.attribution import build_attribution_sections, format_attribution_headline
from forgery.reports.pages import (
    Section,
    describe_decision_rule,
    format_metric,
    get_colourbar_url,
    to_data_url,
    write_page,
)
from forgery.reports.plots import Curves, plot_roc, render_plot
from forgery.reports.robustness import plot_robustness
from forgery.reports.throughput import describe_throughput

DETECTION_TITLES = {
    "auc": "AUC",
    "ap": "Average precision",
    "eer": "EER",
    "tdr_1e-4": "TDR at 0.01%",
    "tdr_1e-3": "TDR at 0.1%",
}
GENERATION_TITLES = {
    "csim": "likeness to the source (CSIM)",
    "pose_error": "pose error in degrees",
    "face_l1": "L1 in the face",
    "l1": "L1 over the crop",
    "skin_colour_error": "skin colour error",
}
COUNT_TITLES = {"n_real": "Reals", "n_fake": "Fakes"}
MAP_TITLES = {"n_masks": "Masks", "iinc": "IINC ↓", "iou": "IoU", "cosine": "Cosine similarity", "pbca": "PBCA"}
PIXEL_TITLES = {"pixel_auc": "Pixel AUC", "pixel_ap": "Pixel AP", "pixel_f1": "Pixel F1"}
THRESHOLD_TITLES = {"false_alarm_rate": "Real faces above the threshold", "detection_rate": "Fake faces above it"}
INTERVAL_NOTE = "In brackets: 95% bootstrap intervals, by identity or video."


def write_run_report(metrics: dict[str, Any], run_directory: Path) -> None:
    is_detector = metrics["task"] in DETECTOR_TASKS
    sections = list(_build_detector_sections(metrics) if is_detector else _build_generator_sections(metrics["test"]))
    colourbar_url = (
        get_colourbar_url() if is_detector and "map_as_score" in metrics["test"] and metrics["format"] > 1 else ""
    )
    for gallery in (gallery for gallery in metrics["galleries"] if gallery["pictures"]):
        images = [(_read_image_url(run_directory, image["file"]), image["text"]) for image in gallery["pictures"]]
        sections.append(Section(gallery["title"], gallery["caption"], images=images, colourbar_url=colourbar_url))
    if metrics["history"]:
        history = pd.DataFrame(metrics["history"]).set_index("step")
        sections.append(
            Section(
                "Training",
                describe_throughput(metrics["throughput"]) if "throughput" in metrics else "",
                plots=[render_plot(partial(_draw_training_curves, curves)) for curves in _group_curves(history)],
            )
        )
    warnings = [warning["text"] for warning in metrics["caveats"]]
    sections += build_notes_section([note for note in metrics["notes"] if note not in warnings])
    if "audit" in metrics:
        sections += _build_audit_sections(metrics["audit"])
    provenance = metrics["about"]
    if is_detector:
        summary_lines = [
            *format_headline(metrics),
            "; ".join(provenance[key] for key in ("model", "method", "budget") if key in provenance),
        ]
    else:
        summary_lines = _format_generator_summary(metrics["test"])
    write_page(
        run_directory / "report.html",
        f"{metrics['task'].capitalize()} run: {run_directory.absolute().name}",
        summary_lines,
        warnings,
        sections,
        provenance | _describe_complexity(metrics["test"]),
    )


def _describe_complexity(test_metrics: dict[str, Any]) -> dict[str, str]:
    if "flops" not in test_metrics:
        return {}
    return {
        "parameters": f"{test_metrics['parameters']:,} ({test_metrics['trainable_parameters']:,} trainable)",
        "FLOPs": f"{test_metrics['flops'] / 1e9:.3g} billion for one face or clip",
    }


def build_notes_section(notes: Sequence[str]) -> list[Section]:
    return [Section("About the data", table=[{"Note": note} for note in notes])] if notes else []


def format_headline(metrics: dict[str, Any]) -> list[str]:
    """Summarise `metrics` for the terminal, with one line per dataset because a pooled metric would mislead."""
    test_metrics = metrics["test"]
    if metrics["task"] not in DETECTOR_TASKS:
        return [
            "test: "
            + "  ".join(f"{name} {value:.4g}" for name, value in test_metrics.items() if isinstance(value, int | float))
        ]
    lines = format_attribution_headline(test_metrics["attribution"]) if "attribution" in test_metrics else []
    for name, subset_metrics in test_metrics["by_dataset"].items():
        line = f"{name}: AUC {format_metric(subset_metrics, 'auc')}"
        line += f" on {subset_metrics['n_real']} real and {subset_metrics['n_fake']} fake faces"
        if subset_metrics.get("video_auc") is not None:
            line += f"; by video {format_metric(subset_metrics, 'video_auc')}"
        for metric_name in test_metrics.get("custom_metrics", []):
            line += f"; {metric_name} {format_metric(subset_metrics, metric_name)}"
        lines.append(line)
        if parent := metrics.get("parent", {}).get(name):
            lines.append(f"{name}: on the same faces, the run that it started from has {format_metric(parent, 'auc')}")
    if chance_remark := describe_chance_result(test_metrics):
        lines.append(chance_remark)
    return lines


def write_audit_report(audit: dict[str, Any], warnings: Sequence[str], notes: Sequence[str], path: Path) -> None:
    summary_lines = [f"{len(audit['warnings']) or 'No'} findings of leakage or shortcuts."]
    write_page(
        path,
        f"Audit: {path.parent.name}",
        summary_lines,
        [*audit["warnings"], *warnings],
        _build_audit_sections(audit) + build_notes_section(notes),
        {},
    )


def _read_image_url(run_directory: Path, name: str) -> str:
    return to_data_url(resolve_image_path(run_directory, name).read_bytes(), "jpeg")


def resolve_image_path(run_directory: Path, name: str) -> Path:
    path = (run_directory / name).resolve()
    if not path.is_relative_to(run_directory.resolve()):  # an untrusted run must not embed other local files
        raise UserError(f"The gallery image {name!r} in {run_directory / 'metrics.json'} is outside the run directory.")
    return path


def _format_row(
    row_header: dict[str, str], subset_metrics: dict[str, Any], columns: dict[str, str], prefix: str = ""
) -> dict[str, str]:
    return row_header | {title: format_metric(subset_metrics, prefix + name) for name, title in columns.items()}


def _format_missing_reasons(subset_metrics: dict[str, Any], columns: dict[str, str]) -> str:
    return " ".join(
        f"{title}: {subset_metrics[f'{name}_reason']}."
        for name, title in columns.items()
        if f"{name}_reason" in subset_metrics
    )


def get_roc_curves(test_metrics: dict[str, Any]) -> Curves:
    """Return the ROC curve of each dataset in `test_metrics`, or the pooled curve for format version 1."""
    curves = {
        name: subset_metrics["roc"]
        for name, subset_metrics in test_metrics.get("by_dataset", {}).items()
        if "roc" in subset_metrics
    }
    return curves or ({"test": test_metrics["roc"]} if "roc" in test_metrics else {})


def _build_detector_sections(metrics: dict[str, Any]) -> Iterator[Section]:
    test_metrics = metrics["test"]
    columns = COUNT_TITLES | DETECTION_TITLES | {name: name for name in test_metrics.get("custom_metrics", [])}
    if "attribution" in test_metrics:
        yield from build_attribution_sections(test_metrics["attribution"])
    metrics_by_dataset = test_metrics["by_dataset"] | (
        {"all pooled, which mixes unlike datasets": test_metrics} if len(test_metrics["by_dataset"]) > 1 else {}
    )
    rows = [
        _format_row({"Dataset": name, "Level": level}, subset_metrics, columns, prefix)
        for name, subset_metrics in metrics_by_dataset.items()
        for level, prefix in [("image or frame", ""), ("video", "video_")]
        if f"{prefix}n_real" in subset_metrics
    ]
    for name, subset_metrics in test_metrics.get("map_as_score", {}).get("by_dataset", {}).items():
        rows.append(
            _format_row(
                {"Dataset": f"{name}, scored by the map's mean", "Level": "image or frame"}, subset_metrics, columns
            )
        )
    plots = [plot_roc(curves)] if (curves := get_roc_curves(test_metrics)) else []
    missing_reasons = _format_missing_reasons(test_metrics, DETECTION_TITLES)
    text = f"Protocol: {metrics['about']['protocol']}. {INTERVAL_NOTE} {missing_reasons}"
    yield Section("Detection", text, rows, plots)
    if "parent" in metrics:
        parent_columns = {"auc": "The parent's AUC", "gain": "This run's gain"}
        rows = [
            _format_row({"Dataset": name}, subset_metrics, parent_columns)
            for name, subset_metrics in metrics["parent"].items()
        ]
        yield Section("Beside its parent", "The run that it started from, on the same test faces.", rows)
    for key, title in [("by_family", "Family"), ("by_kind", "Fake type")]:
        if test_metrics.get(key):
            rows = [
                _format_row({title: fake_type}, subset_metrics, columns | {"video_auc": "AUC by video"})
                | {"Reals from": subset_metrics.get("reals_from", "")}
                for fake_type, subset_metrics in test_metrics[key].items()
            ]
            yield Section(f"By {title.lower()}", "Each against the reals of its own dataset, if that has any.", rows)
    for column, metrics_by_value in test_metrics.get("by_column", {}).items():
        rows = [
            _format_row({"Value": value}, subset_metrics, columns | {"video_auc": "AUC by video"} | THRESHOLD_TITLES)
            | {"Reals from": subset_metrics["reals_from"]}
            for value, subset_metrics in metrics_by_value.items()
        ]
        yield Section(
            f"By the column {column}",
            "Fakes whose value no real has are set against all reals of their datasets.",
            rows,
        )
    yield _build_verdicts_section(metrics)
    if test_metrics["maps"]:
        subsets = [*test_metrics["maps"].items(), *test_metrics["by_kind"].items()]
        rows = [
            _format_row({"Faces": name}, subset_metrics, MAP_TITLES | PIXEL_TITLES)
            for name, subset_metrics in subsets
            if subset_metrics["n_masks"]
        ]
        plots = (
            [render_plot(partial(_draw_threshold_curves, test_metrics["map_thresholds"]))]
            if "map_thresholds" in test_metrics
            else []
        )
        text = "At the map's resolution, both sides binarised at 0.1. Fakes without a mask are left out."
        if "pixel_auc" in test_metrics["maps"]["all"]:
            text += " Pixel metrics are at the crop's resolution, over the fakes that are only partly forged."
        if len(test_metrics["by_dataset"]) > 1:
            text += " The rows real, fake, partial, complete and all pool the datasets."
        yield Section("Attention maps", text, rows, plots)
    if plots := plot_robustness({"": [metrics]}):
        yield Section("Robustness", "AUC with every test crop degraded.", plots=plots)


def _build_verdicts_section(metrics: dict[str, Any]) -> Section:
    rule = describe_decision_rule(
        Calibration(**metrics["calibration"]), metrics["about"].get("threshold set on", "its validation data")
    )
    datasets = metrics["test"]["by_dataset"]
    if not any("files" in subset_metrics for subset_metrics in datasets.values()):
        return Section(
            "Verdicts",
            rule,
            [
                _format_row({"Dataset": name}, subset_metrics, THRESHOLD_TITLES)
                for name, subset_metrics in datasets.items()
            ],
        )
    outcomes = {"called_fake": "Called fake", "called_real": "Called real", "without_verdict": "No verdict"}
    rows = [
        {"Files": f"{name}: {label}s"}
        | {title: subset_metrics["files"][f"n_{label}_{outcome}"] for outcome, title in outcomes.items()}
        | {"AUC of the files' scores": format_metric(subset_metrics["files"], "auc") if label == "real" else ""}
        for name, subset_metrics in datasets.items()
        for label in ("real", "fake")
        if "files" in subset_metrics
    ]
    description = "What `forgery predict` says of the test files, or of a sample of many. verdicts.csv lists them."
    return Section("Verdicts", f"{description} {rule}", rows)


def _format_generator_summary(test_metrics: dict[str, Any]) -> list[str]:
    phrases = [
        f"{title} {format_metric(test_metrics, name)}"
        for name, title in GENERATION_TITLES.items()
        if test_metrics.get(name) is not None
    ]
    return [f"On {test_metrics['n_people']} unseen people: {'; '.join(phrases)}."]


def _build_generator_sections(test_metrics: dict[str, Any]) -> Iterator[Section]:
    names = [name for name in test_metrics if not name.endswith(("_interval", "_reason", "_network"))]
    rows = [
        {
            "Metric": name,
            "Value": format_metric(test_metrics, name),
            "Remark": test_metrics.get(f"{name}_reason") or test_metrics.get(f"{name}_network", ""),
        }
        for name in names
    ]
    yield Section("Metrics on unseen people", f"{INTERVAL_NOTE} docs/generators.md defines each.", rows)


def _build_audit_sections(audit: dict[str, Any]) -> list[Section]:
    counts = pd.DataFrame(audit["counts"]).pivot_table("faces", ["dataset", "kind"], "split", "sum", fill_value=0)
    counts = counts[[split for split in ("train", "val", "test") if split in counts]].reset_index()
    leaks = [
        {"In more than one split": leak_type, "Count": leak["count"], "Examples": "; ".join(leak["examples"])}
        for leak_type, leak in audit["leaks"].items()
    ]
    shortcuts = [
        {"Using only": name, "AUC": f"{shortcut['auc']:.2f}", "Finding": "a shortcut" if shortcut["alarm"] else "none"}
        for name, shortcut in audit["shortcuts"].items()
    ]
    recurrence_note = "Faces were not matched to find recurring identities."
    if recurrence := audit.get("recurring"):
        recurrence_note = (
            f"Matching faces found {recurrence['people']} people who recur, under {recurrence['names']} names."
        )
    return [
        Section("Audit: faces", table=counts.to_dict("records")),
        Section("Audit: leakage", recurrence_note, leaks),
        Section(
            "Audit: shortcuts",
            "How well the classes separate without using the face's content. 0.5 is chance.",
            shortcuts,
        ),
    ]


def _group_curves(history: pd.DataFrame) -> list[pd.DataFrame]:
    """Return the columns of `history` for each plot. Validation metrics on another scale get a plot of their own."""
    groups = [history.filter(like=f"val/{name}") for name in ("csim", "pose_error", "expression_error")]
    remainder = history.filter(like="val/").drop(columns=[name for group in groups for name in group])
    return [history.filter(like="train/"), remainder, *(group for group in groups if group.size)]


def _draw_training_curves(curves: pd.DataFrame, axes: Any) -> None:
    for name in curves:
        axes.plot(curves[name].dropna(), ".-", label=name)
    axes.set(xlabel="Step")
    axes.legend()


def _draw_threshold_curves(curves: dict[str, list[float]], axes: Any) -> None:
    for source, label in [("map", "of the predicted map"), ("mask", "of the true mask")]:
        axes.plot(curves["threshold"], curves[f"pbca_by_{source}_threshold"], ".-", label=label)
    axes.set(xlabel="Threshold (the other stays at 0.1)", ylabel="PBCA")
    axes.legend()
