"""`forgery upload`: synchronisation of the offline wandb runs of a run or a sweep."""

import json
import logging
import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from forgery.errors import UserError
from forgery.reports import dashboard
from forgery.runs.directory import RunDirectory
from forgery.storage.files import compute_stable_hash
from forgery.sweeps.dashboard import SweepDashboard
from forgery.sweeps.report import is_sweep_directory, list_finished_runs

logger = logging.getLogger(__name__)

OFFLINE_RUN_PATTERN = "wandb/offline-run-*/*.wandb"
SYNC_ERROR_PATTERN = re.compile(r'"level":"ERROR","msg":"((?:sender|filestream|runfiles): (?:[^"\\]|\\.)*)')


def upload_runs(directory: Path, project: str | None, entity: str | None) -> None:
    """Upload the finished runs in `directory`, then a sweep's summary and workspace. Raise a UserError on failure."""
    is_sweep = is_sweep_directory(directory)
    candidates = list_finished_runs(directory) if is_sweep else [RunDirectory.from_path(directory)]
    runs = [run for run in candidates if run.is_finished and any(run.path.glob(OFFLINE_RUN_PATTERN))]
    if not runs:
        raise UserError(f"{directory} contains no finished run that was logged with logger=wandb")
    destination = {name: value for name, value in {"project": project, "entity": entity}.items() if value}
    errors = [error for run in runs if (error := _upload_run(run, destination))]
    sweep_dashboard = SweepDashboard(directory, project, entity) if is_sweep else None
    if sweep_dashboard:
        with TemporaryDirectory() as temporary_directory:
            sweep_dashboard.log_summary("offline", Path(temporary_directory))
            if error := _sync_offline_runs([], Path(temporary_directory), destination):
                errors.append(f"the summary: {error}")
    if errors:
        raise UserError("\n".join(["The upload failed. Check `wandb login`, then run it again.", *errors]))
    if sweep_dashboard:
        sweep_dashboard.save_workspace()


def _upload_run(run: RunDirectory, destination: dict[str, str]) -> str | None:
    """Upload `run` with its deferred tables, unless `destination` already has it. Return an error message or None."""
    options_path = run.path / dashboard.DEFERRED_MEDIA_FILE  # before 0.4.0, the offline run itself held the tables
    options = (json.loads(options_path.read_bytes()) if options_path.is_file() else {}) | destination
    destination_hash = compute_stable_hash(f"{options.get('entity')}/{options.get('project')}")
    marker_path = run.path / "wandb" / f"uploaded-{destination_hash:016x}"  # wandb's own marker has no destination
    if marker_path.exists():
        logger.info("%s was already uploaded to this project.", run.path)
        return None
    with TemporaryDirectory() as temporary_directory:
        if options_path.is_file():
            identity = {name: options[name] for name in ("id", "project", "entity")}
            with dashboard.open_run(Path(temporary_directory), mode="offline", **identity) as wandb_run:
                dashboard.log_media(wandb_run, run.read_metrics(), run.path, bool(options["images"]))
        if error := _sync_offline_runs([run.path], Path(temporary_directory), destination):
            return f"{run.path}: {error}"
    marker_path.touch()
    return None


def _sync_offline_runs(directories: list[Path], temporary_directory: Path, destination: dict[str, str]) -> str | None:
    """Run `wandb sync` on the offline runs in `directories` and `temporary_directory`. Return an error message or None.

    `wandb sync` exits with 0 after a failure, so its log and its `.synced` markers are checked too.
    """
    paths = [path for root in [*directories, temporary_directory] for path in sorted(root.glob(OFFLINE_RUN_PATTERN))]
    if not paths:
        return None
    marker_paths = [path.with_suffix(".wandb.synced") for path in paths]
    for marker_path in marker_paths:
        marker_path.unlink(missing_ok=True)
    options = [f"--{name}={value}" for name, value in destination.items()]
    command = [sys.executable, "-m", "wandb", "sync", *options, *(str(path.absolute()) for path in paths)]
    with dashboard.redirect_wandb_storage(temporary_directory):
        process = subprocess.run(command, env=os.environ | {"WANDB_DIR": str(temporary_directory)}, check=False)
    for log_path in temporary_directory.glob("wandb/logs/debug-sync*"):
        if match := SYNC_ERROR_PATTERN.search(log_path.read_text(encoding="utf-8", errors="replace")):
            return match[1]
    if process.returncode or not all(path.exists() for path in marker_paths):
        return f"`wandb sync` did not complete (exit code {process.returncode})"
    return None
