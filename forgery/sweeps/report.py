"""`forgery report`: regeneration of the report of a run directory or a sweep directory."""

import json
from pathlib import Path
from typing import Any

from forgery.config.relevant import compute_method_key
from forgery.config.settings import parse_settings
from forgery.errors import UserError
from forgery.formats import validate_format_version
from forgery.reports.plots import Curves
from forgery.reports.run_report import write_run_report
from forgery.reports.sweep_report import JobOutcome, write_sweep_report
from forgery.reports.tables import Table
from forgery.runs.directory import RunDirectory


def write_report(directory: Path) -> Path:
    """Write the report of `directory`, and return its path."""
    if is_sweep_directory(directory):
        write_sweep_files(directory)
    elif (run := RunDirectory.from_path(directory)).is_started:
        directory = run.path
        if not any((directory / name).is_file() for name in ("audit.json", "calibration.json")):
            write_run_report(run.read_metrics(), directory)
    else:
        raise UserError(
            f"{directory} is neither a run directory nor a sweep directory: expected run.json or sweep.json"
        )
    return directory / "report.html"


def is_sweep_directory(directory: Path) -> bool:
    return (directory / "sweep.json").is_file()


def list_job_directories(sweep_directory: Path) -> list[Path]:
    return [
        path.parent
        for path in sorted(sweep_directory.rglob("row.json"))
        if ".superseded" not in path.relative_to(sweep_directory).parts
    ]


def list_finished_runs(sweep_directory: Path) -> list[RunDirectory]:
    return [run for run in map(RunDirectory, list_job_directories(sweep_directory)) if run.is_finished]


def read_job_description(job_directory: Path) -> dict[str, Any]:
    """Return the `label`, `variant` and `seed` of a sweep's job."""
    return json.loads((job_directory / "row.json").read_bytes())


def write_sweep_files(directory: Path) -> tuple[Table, dict[str, Curves]]:
    sweep = json.loads((directory / "sweep.json").read_bytes())
    validate_format_version(sweep.get("format"), directory)
    return write_sweep_report(sweep, list(map(_read_outcome, list_job_directories(directory))), directory)


def _read_outcome(job_directory: Path) -> JobOutcome:
    job = read_job_description(job_directory)
    run, failure_path = RunDirectory(job_directory), job_directory / "failure.txt"
    # A failure.txt that predates the results is stale: the job was resumed manually.
    if failure_path.is_file() and failure_path.stat().st_mtime >= run.finished_at:
        return JobOutcome(**job, failure=failure_path.read_text(encoding="utf-8"))
    if not run.is_finished:
        return JobOutcome(**job, failure="not finished")
    return JobOutcome(
        **job, metrics=run.read_metrics(), config_key=compute_method_key(parse_settings(run.read_config()))
    )
