"""A sweep's results table, with the paper's values, as HTML, Markdown, CSV and LaTeX."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from forgery.evaluation.chance import describe_chance_results
from forgery.reports.captions import build_row_title, read_axis_keys
from forgery.reports.pages import Section, write_page
from forgery.reports.plots import Curves, plot_heatmap, plot_roc
from forgery.reports.run_report import build_notes_section, get_roc_curves
from forgery.reports.sweep_table import (
    TableRow,
    add_held_out_means,
    build_table,
    list_subset_names,
    resolve_column_keys,
)
from forgery.reports.tables import Table

SETTING_KEYS = ("trained on", "tested on", "budget", "started from", "protocol")


@dataclass(frozen=True)
class JobOutcome:
    label: str
    variant: str
    seed: int
    metrics: dict[str, Any] = field(default_factory=dict)
    failure: str = ""
    config_key: str = ""  # a key of the config without its seed


def write_sweep_report(
    sweep: dict[str, Any], outcomes: list[JobOutcome], sweep_directory: Path
) -> tuple[Table, dict[str, Curves]]:
    """Write the report and tables of `outcomes` to `sweep_directory`. Return the table and the ROC curves."""
    label_order = list(sweep["paper"] or sweep["rows"])
    outcomes = [outcome for outcome in outcomes if not sweep["rows"] or outcome.label in sweep["rows"]]
    rows = _group_into_rows(sweep, outcomes)
    rows.sort(
        key=lambda row: (row.variant, label_order.index(row.label) if row.label in label_order else len(label_order))
    )
    settings = list(dict.fromkeys(row.setting for row in rows if row.setting))
    provenance = {
        "Ours" if len(settings) == 1 else f"Ours, setting {number}": setting
        for number, setting in enumerate(settings, 1)
    }
    if sweep["paper"]:
        provenance["Paper"] = sweep["paper_setting"]
    provenance |= {f"Method of {row.name}": row.method for row in rows if row.method}
    warnings = _collect_warnings(outcomes, rows)
    axis_keys = read_axis_keys(sweep_directory)
    table_rows = [
        replace(row, title=build_row_title(sweep, axis_keys, row.label, row.variant))
        for row in (add_held_out_means(sweep, rows) if sweep["by_kind"] else rows)
    ]
    table = build_table(sweep, table_rows, settings)
    notes = [note for note in _collect_notes(sweep, outcomes, rows) if note not in warnings]
    csv_row_headers = [
        {"row": row.name, "seeds": len(row.seed_metrics), "setting": row.setting if row.seed_metrics else "failed"}
        for row in table_rows
    ]
    if sweep["paper"]:
        csv_row_headers = [row_header | {"paper setting": sweep["paper_setting"]} for row_header in csv_row_headers]
    table.write_files(
        sweep_directory, csv_row_headers, [f"{name}: {text}." for name, text in provenance.items()] + warnings + notes
    )

    sections = [
        Section("Table", f"The mean over seeds, ± their standard deviation. {table.caption_note}", table.format_rows())
    ]
    if sweep["by_kind"] and (fake_types := list_subset_names("by_kind", rows)):
        sections.append(_build_matrix_section([row for row in rows if row.seed_metrics], fake_types))
    curves: dict[str, Curves] = defaultdict(dict)
    for row in rows:
        for dataset, curve in get_roc_curves(row.seed_metrics[0]).items() if row.seed_metrics else ():
            curves[dataset][row.name] = curve
    if curves:
        plots = [plot_roc(row_curves, dataset) for dataset, row_curves in curves.items()]
        sections.append(Section("ROC", "The first seed of each row.", plots=plots))
    failed_jobs = [job for job in outcomes if job.failure]
    sections += [Section(f"Failed: {job.label} {job.variant} seed {job.seed}", log=job.failure) for job in failed_jobs]
    summary_lines = [
        f"{row_header['Row']} is the best on validation."
        for row_header in table.row_headers
        if row_header.get("Chosen")
    ]
    write_page(
        sweep_directory / "report.html",
        sweep["title"],
        summary_lines,
        warnings,
        sections + build_notes_section(notes),
        provenance,
    )
    return table, curves


def _build_matrix_section(rows: list[TableRow], fake_types: list[str]) -> Section:
    aucs = [
        [np.mean(row.get_values("by_kind", fake_type, "auc") or np.nan) for fake_type in fake_types] for row in rows
    ]
    table = pd.DataFrame(aucs, [row.name for row in rows], fake_types)
    text = "AUC by what was trained on (rows) and the fake type tested on (columns). 0.5 is chance."
    return Section("Matrix", text, plots=[plot_heatmap(table)])


def _group_into_rows(sweep: dict[str, Any], outcomes: list[JobOutcome]) -> list[TableRow]:
    """Group `outcomes` into table rows. Seeds share a row only if their data and config are equal."""
    metrics_by_row: dict[tuple[str, ...], list[dict[str, Any]]] = defaultdict(list)
    for outcome in sorted(outcomes, key=lambda outcome: outcome.seed):
        row_config = sweep["rows"].get(outcome.label, {})
        if outcome.failure:
            metrics_by_row[outcome.label, outcome.variant, "", "", ""] = []
        elif not row_config.get("hidden"):
            provenance = outcome.metrics["about"]
            test_metrics = outcome.metrics["test"] | {
                key: outcome.metrics.get(key, {}) for key in ("val", "trained_on", "about")
            }
            method = "; ".join(provenance[key] for key in ("model", "method") if key in provenance)
            setting = "; ".join(f"{key} {provenance[key]}" for key in SETTING_KEYS if key in provenance)
            metrics_by_row[outcome.label, outcome.variant, setting, method, outcome.config_key].append(test_metrics)
            if row_config.get("by_map"):
                metrics_by_row[f"{outcome.label}_by_map", outcome.variant, setting, method, outcome.config_key].append(
                    test_metrics["map_as_score"] | {key: test_metrics[key] for key in ("maps", "trained_on", "about")}
                )
    return [
        TableRow(label, variant, setting, method, seed_metrics)
        for (label, variant, setting, method, _), seed_metrics in metrics_by_row.items()
    ]


def _collect_warnings(outcomes: list[JobOutcome], rows: list[TableRow]) -> list[str]:
    job_warnings = [(outcome, warning) for outcome in outcomes for warning in outcome.metrics.get("caveats", [])]
    warnings = [
        f"{outcome.label}: {warning['text']}" if warning["kind"] == "dead_map" else warning["text"]
        for outcome, warning in job_warnings
    ]
    has_several_seeds = len({outcome.seed for outcome in outcomes}) > 1
    test_metrics_by_job = {
        f"{job.label} {job.variant}".strip() + (f" (seed {job.seed})" if has_several_seeds else ""): job.metrics["test"]
        for job in outcomes
        if not job.failure
    }
    warnings += describe_chance_results(test_metrics_by_job)
    if len({(row.name, row.setting) for row in rows}) < len(rows):
        warnings.append(
            "Rows that share a name differ in their config: some seeds are left from an earlier sweep here."
        )
    return list(dict.fromkeys(warnings))


def _collect_notes(sweep: dict[str, Any], outcomes: list[JobOutcome], rows: list[TableRow]) -> list[str]:
    notes = ["Our results reproduce the paper's only if data and budget are the paper's."] if sweep["paper"] else []
    notes += [note for outcome in outcomes for note in outcome.metrics.get("notes", [])]
    named_keys, dataset_keys = resolve_column_keys(sweep, rows)
    if not sweep.get("by_dataset"):  # its video columns are expected to be missing for datasets of images
        named_keys += [(f"{title} on {keys[-2]}", keys) for title, keys in dataset_keys]
    for title, (*parent_keys, metric_name) in named_keys:
        for suffix, phrase in [("_reason", "is missing"), ("_network", "is measured with")]:
            remarks = (remark for row in rows for remark in row.get_values(*parent_keys, metric_name + suffix))
            notes += [f"{title} {phrase}: {remark}" for remark in remarks if remark]
    return list(dict.fromkeys(filter(None, [*notes, sweep["remark"]])))
