"""The sections of a sweep's wandb workspace."""

from collections.abc import Iterable, Sequence
from typing import Any

import wandb_workspaces.reports.v2 as panels
from wandb_workspaces.workspaces import Section

from forgery.formats import DETECTOR_TASKS
from forgery.reports import dashboard
from forgery.reports.run_report import get_roc_curves

THROUGHPUT_KEYS = ("throughput/images_per_second", "throughput/data_wait_fraction")
SEED_AGGREGATION: dict[str, Any] = {"groupby_aggfunc": "mean", "groupby_rangefunc": "stddev"}


def build_sections(job_metrics: Sequence[dict[str, Any]], has_images: bool) -> list[Section]:
    """Return the sections for jobs whose metrics.json files are `job_metrics`, without those that would be empty."""
    curve_keys = sorted({key for metrics in job_metrics for entry in metrics["history"] for key in entry})
    datasets = dict.fromkeys(name for metrics in job_metrics for name in get_roc_curves(metrics["test"]))
    summary_keys = dict.fromkeys(key for metrics in job_metrics for key in dashboard.select_summary(metrics["test"]))
    auc_keys = [key for key in summary_keys if key.startswith("test/by_dataset/") and key.endswith("auc")]
    detector_jobs, generator_jobs = (
        [metrics for metrics in job_metrics if has_images and (metrics["task"] in DETECTOR_TASKS) == is_detector]
        for is_detector in (True, False)
    )
    panels_by_section = {
        "Results": [
            panels.WeavePanelSummaryTable(table_name=dashboard.SWEEP_TABLE_KEY),
            *(panels.BarPlot(title=key, metrics=[key], **SEED_AGGREGATION) for key in auc_keys),
        ],
        "Validation": _build_curves(key for key in curve_keys if key.startswith("val/")),
        "Training": _build_curves(key for key in curve_keys if key.startswith("train/") or key == "lr"),
        "ROC by dataset": [_build_roc_chart(dataset) for dataset in datasets],
        "Maps": _build_image_panels(detector_jobs, dashboard.VALIDATION_FACES_KEY),
        "Generator samples": _build_image_panels(generator_jobs, dashboard.VALIDATION_SAMPLES_KEY),
        "Throughput": _build_curves(THROUGHPUT_KEYS if curve_keys else []),
    }
    return [Section(name=name, panels=members, is_open=True) for name, members in panels_by_section.items() if members]


def _build_curves(keys: Iterable[str]) -> list[Any]:
    return [panels.LinePlot(title=key, x=dashboard.STEP_KEY, y=[key], **SEED_AGGREGATION) for key in keys]


def _build_roc_chart(dataset: str) -> Any:
    """Return a chart of the table that `wandb.plot.line_series` logs for `dataset` in the summary run."""
    return panels.CustomChart(
        query={"summaryTable": {"tableKey": f"roc/{dataset}_table"}},
        chart_name="wandb/lineseries/v0",
        chart_fields={name: name for name in ("step", "lineKey", "lineVal")},
        chart_strings={"title": f"ROC: {dataset}", "xname": "False detection rate"},
    )


def _build_image_panels(job_metrics: Sequence[dict[str, Any]], validation_key: str) -> list[Any]:
    has_validation = any(metrics["history"] for metrics in job_metrics)
    gallery_names = dict.fromkeys(
        gallery["name"] for metrics in job_metrics for gallery in metrics["galleries"] if gallery["pictures"]
    )
    return [
        *([panels.MediaBrowser(title=validation_key, media_keys=[validation_key])] if has_validation else []),
        *(panels.WeavePanelSummaryTable(table_name=name) for name in gallery_names),
    ]
