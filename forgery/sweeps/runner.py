"""Dispatch of sweep jobs. Each job is skipped, resumed or started, always in a subprocess.

In Hydra's process, every DDP rank would rerun the whole sweep.
"""

import json
import logging
import math
import os
import re
import secrets
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hydra
from hydra.conf import HydraConf
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf
from pydantic import ValidationError

from forgery.components import find_modules_requiring_trust
from forgery.config.paths import quote_override_value
from forgery.config.relevant import get_relevant_settings
from forgery.config.sections import SynthesisTask
from forgery.config.settings import Settings, format_validation_error, parse_settings
from forgery.config.sweep import ATTRIBUTION_GRID_SEARCH, GRID_SEARCH, SweepConfig
from forgery.config.unused import get_overridden_keys, validate_overrides_are_used
from forgery.engine.job import build_settings, read_objective
from forgery.environment import is_first_rank
from forgery.errors import UserError, exit_on_user_error
from forgery.formats import FORMAT_VERSION
from forgery.runs.directory import RunDirectory
from forgery.storage.files import compute_stable_hash, lock_directory, write_json, write_text
from forgery.sweeps.pool import JobPool, has_results
from forgery.training.requeue import block_requeue_signals

logger = logging.getLogger(__name__)

RANK_TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class JobLocation:
    """The location of a job: SWEEP/[variant]/[seed-N]/label. Shared generator stages are sibling directories."""

    label: str
    variant: str  # the values of the axes that the command line adds
    directory: Path
    sweep_directory_name: str
    job_count: int  # in the whole sweep


def export_slurm_sweep_id(arguments: list[str]) -> None:
    """Under SLURM, replace the timestamp in the default hydra.sweep.dir with an ID that a requeued job reproduces."""
    if job_id := os.environ.get("SLURM_JOB_ID"):
        os.environ["FORGERY_SWEEP_ID"] = f"{job_id}_{compute_stable_hash(repr(arguments)) % 16**8:08x}"


class SweepLock(Callback):
    """A callback that locks the sweep directory from before Hydra writes to it until the process exits."""

    exit_stack = ExitStack()
    overrides: list[str] = []  # the command-line overrides of the whole sweep

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        SweepLock.overrides = list(config.hydra.overrides.task)
        with exit_on_user_error():  # Hydra would downgrade any exception but SystemExit to a warning
            if config.get("debug") or "debug" in get_overridden_keys(self.overrides):
                raise UserError("debug= runs one job. For a short sweep, use budget=glance in another hydra.sweep.dir.")
            if is_first_rank():
                self.exit_stack.enter_context(lock_directory(Path(config.hydra.sweep.dir).absolute(), ".sweep.lock"))


class SweepRunner:
    """The task function that Hydra calls once for each job of a sweep."""

    def __init__(self) -> None:
        self.pool: JobPool | None = None
        self.online_directory: Path | None = None  # the sweep directory, if its jobs log to wandb online

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the pool and its threads. Submitit pickles the running task function to requeue it."""
        return SweepRunner, ()

    def __call__(self, config: DictConfig, hydra_config: HydraConf) -> float | None:
        """Dispatch the job of `config`. With a non-basic sweeper or launcher, wait for it and return its objective.

        Raise a UserError if the job cannot start. Hydra then runs the other jobs, and re-raises the first error.
        """
        root = Path(hydra_config.sweep.dir).absolute()
        sweep = read_sweep(config)
        required_key = sweep.rows[sweep.row].needs if sweep.row else None
        if required_key and OmegaConf.select(config, required_key) is None:
            logger.info("Skipping sweep.row=%s: it requires %s, which is not set.", sweep.row, required_key)
            return None
        is_search = hydra_config.runtime.choices["hydra/sweeper"] != "basic"
        # Other launchers call this function in a separate process for each job.
        is_async = not is_search and hydra_config.runtime.choices["hydra/launcher"] == "basic"
        location = _locate_trial(root, hydra_config) if is_search else _locate_grid_job(root, hydra_config, config.seed)
        run_directory = RunDirectory(location.directory)
        name = str(location.directory.relative_to(root))
        overrides: Any = OmegaConf.to_container(hydra_config.overrides.task)  # keeps the escape of a literal `${`
        try:
            settings = build_job_settings(config, sweep, hydra_config.job.config_name, overrides, location)
            if not sweep.row:  # named rows share the overrides, and need not all use each of them
                validate_overrides_are_used(settings, overrides)
            if not is_first_rank():
                _run_on_secondary_rank(run_directory, settings)
                return None
            if (settings.wandb_config or {}).get("mode") == "online":
                self.online_directory = root
            self.pool = self.pool or JobPool(settings, location.job_count if is_async else 1)
            if isinstance(settings.task, SynthesisTask):
                self.pool.wait_for_jobs()  # earlier jobs train the generators that this job evaluates
            _prepare_run_directory(run_directory, root, settings)
        except (UserError, HydraException) as error:
            _register_job(root, sweep, location, config.seed)
            write_text(location.directory / "failure.txt", str(error))
            logger.error("%s failed: %s", name, str(error).strip().splitlines()[-1])
            raise _build_failure_error(location.directory / "failure.txt") from error
        _register_job(root, sweep, location, config.seed)
        if not run_directory.is_finished:
            self.pool.start_job(_build_command(run_directory, settings), run_directory, name)
        status = "already finished" if run_directory.is_finished else "started"
        logger.info("[%d/%d] %s: %s", hydra_config.job.num + 1, location.job_count, name, status)
        if is_async:
            return None
        self.wait_for_jobs()
        return read_objective(run_directory, "minimize" not in str(hydra_config.sweeper.get("direction", "")).lower())

    def wait_for_jobs(self) -> None:
        """Wait for all jobs, and raise a UserError if any has failed."""
        if self.pool:
            self.pool.wait_for_jobs()
            if self.pool.failure_paths:
                raise _build_failure_error(self.pool.failure_paths[0])


def _build_failure_error(failure_path: Path) -> UserError:
    return UserError(f"At least one sweep job failed. The first error is in {failure_path}")


def read_sweep(config: DictConfig) -> SweepConfig:
    default = ATTRIBUTION_GRID_SEARCH if config.task.name == "attribution" else GRID_SEARCH
    metric_names = [config.metrics.get("name")] if "_target_" in config.metrics else list(config.metrics)
    try:
        section = OmegaConf.to_container(config.sweep) if config.sweep else default
        sweep = SweepConfig.model_validate(section, context=metric_names)
    except ValidationError as error:
        raise UserError(format_validation_error(error, ("sweep",))) from error
    if sweep.rows and not sweep.row:
        raise UserError(
            "sweep.rows is set, but no row is selected. In the sweep's file, add `row: ???` under `sweep`, and "
            f"`sweep.row: {','.join(sweep.rows)}` under hydra.sweeper.params."
        )
    if sweep.row and sweep.row not in sweep.rows:
        raise UserError(f"sweep.row={sweep.row} is unknown. Choices: {', '.join(sweep.rows)}")
    return sweep


def build_job_settings(
    config: DictConfig, sweep: SweepConfig, config_name: str | None, overrides: list[str], location: JobLocation
) -> Settings:
    if sweep.row:
        overrides = [*sweep.rows[sweep.row].set, *overrides]
        config = hydra.compose(config_name, overrides)
    config = config.copy()
    if OmegaConf.is_missing(config.task, "generators"):
        config.task.generators = str(location.directory.parent)
    config.sweep = {"name": f"{sweep.name} {location.sweep_directory_name}", "row": location.label}
    return build_settings(config, overrides)


def _locate_grid_job(root: Path, hydra_config: HydraConf, seed: int) -> JobLocation:
    parse_overrides = OverridesParser.create().parse_overrides
    multirun_config = OmegaConf.load(root / "multirun.yaml").hydra
    config_axes = parse_overrides([f"{key}={values}" for key, values in (multirun_config.sweeper.params or {}).items()])
    sweep_overrides = {
        override.key_or_group: override
        for override in config_axes + parse_overrides(list(multirun_config.overrides.task))
    }
    axis_sizes = {
        key: len(list(override.sweep_string_iterator()))
        for key, override in sweep_overrides.items()
        if override.is_sweep_override()
    }
    values = {
        override.key_or_group: _to_directory_name(override.get_value_element_as_str())
        for override in parse_overrides(list(hydra_config.overrides.task))
    }
    label_keys = [override.key_or_group for override in config_axes if override.key_or_group != "seed"]
    label = "_".join(values[key] for key in label_keys)
    variant = "_".join(f"{key}-{values[key]}" for key in axis_sizes if key not in [*label_keys, "seed"])
    if not label:
        label, variant = variant, ""
    directory = root / variant / (f"seed-{seed}" if seed else "") / (label or "run")
    job_count = math.prod(axis_sizes.values())
    return JobLocation(label or _to_directory_name(root.name), variant, directory, root.name, job_count)


def _locate_trial(root: Path, hydra_config: HydraConf) -> JobLocation:
    """Return the location of a search trial, labelled with the values that the sweeper sampled.

    If an earlier search sampled other values for this index, its trial keeps its directory and its row in the table.
    """
    sampled_overrides = [
        re.sub(r"(\.0*\d{3})\d+", r"\1", override.lstrip("+"))  # truncate long decimals
        for override in hydra_config.overrides.task
        if override not in SweepLock.overrides
    ]
    trial_index = hydra_config.job.num
    label = " ".join([f"trial {trial_index}:", *sampled_overrides])
    directory = root / f"trial-{trial_index}"
    if (row_path := directory / "row.json").is_file() and json.loads(row_path.read_bytes())["label"] != label:
        directory = root / f"trial-{trial_index}-{compute_stable_hash(label) % 16**8:08x}"
    return JobLocation(label, "", directory, root.name, hydra_config.sweeper.get("n_trials", 1))


def _to_directory_name(value: str) -> str:
    """Sanitise `value` for use as a directory name. A modified value gets a hash suffix to prevent collisions."""
    name = re.sub(r"[^\w.+-]+", "-", value).strip("-.")[-40:]
    return name if name == value else f"{name}-{compute_stable_hash(value) % 16**4:04x}"


def _prepare_run_directory(run_directory: RunDirectory, root: Path, settings: Settings) -> None:
    """Reuse `run_directory` if its config and fingerprints match. Otherwise move its results to `.superseded/`."""
    from forgery.sweeps.fingerprints import compute_code_fingerprint, compute_data_fingerprint

    data_fingerprint, code_fingerprint = compute_data_fingerprint(settings), compute_code_fingerprint(settings)
    changed_input = None
    with run_directory.acquire_lock():
        if has_results(run_directory):
            changed_input = _find_changed_input(run_directory, settings, data_fingerprint, code_fingerprint)
            if not changed_input:
                return
    if changed_input:
        _archive_run(run_directory, root, changed_input)
    with run_directory.acquire_lock():
        run_directory.initialise_run(settings.model_dump(), data_fingerprint, code_fingerprint)


def _find_changed_input(
    run_directory: RunDirectory, settings: Settings, data_fingerprint: str, code_fingerprint: str
) -> str | None:
    """Return "config", "data", "code" or None. Runs of format version 1 have no fingerprints to compare."""
    if not _matches_settings(run_directory, settings):
        return "config"
    if run_directory.info.data not in (None, data_fingerprint):
        return "data"
    if run_directory.info.code in (None, code_fingerprint) or settings.changed_code == "keep":
        return None
    if settings.changed_code == "redo":
        return "code"
    # Only the user knows whether the change affects the results. Exit the sweep without marking the job as failed.
    with exit_on_user_error():
        raise UserError(
            f"The code has changed since {run_directory.path} ran. Add changed_code=keep to keep such runs, "
            "or changed_code=redo to rerun them."
        )


def _matches_settings(run_directory: RunDirectory, settings: Settings) -> bool:
    """Return whether `run_directory` was started with `settings`, and is newer than any generators it evaluated."""
    if not (run_directory.is_started and (run_directory.path / "config.yaml").is_file()):
        return False
    if get_relevant_settings(parse_settings(run_directory.read_config())) != get_relevant_settings(settings):
        return False
    if isinstance(task := settings.task, SynthesisTask) and run_directory.is_finished:
        stage_names = "vfrn", (task.abm or "abm") if task.name == "swap" else "blender"
        stages = (RunDirectory(Path(task.generators, name)) for name in stage_names)
        return all(stage.finished_at <= run_directory.finished_at for stage in stages)
    return True


def _archive_run(run_directory: RunDirectory, root: Path, changed_input: str) -> None:
    destination = root / ".superseded" / time.strftime("%Y-%m-%d_%H-%M-%S") / run_directory.path.relative_to(root)
    destination.parent.mkdir(parents=True, exist_ok=True)
    run_directory.path.rename(destination)  # outside the lock: Windows cannot move a directory with an open file
    logger.info("The job's %s has changed. The previous run was moved to %s", changed_input, destination)


def read_sweep_id(root: Path) -> str | None:
    """Return the ID in the sweep.json of `root`, or None. Sweeps before 0.4.0 have no ID."""
    return json.loads(path.read_bytes()).get("id") if (path := root / "sweep.json").is_file() else None


def _register_job(root: Path, sweep: SweepConfig, location: JobLocation, seed: int) -> None:
    sweep_id = read_sweep_id(root) or secrets.token_hex(6)
    write_json(root / "sweep.json", {"format": FORMAT_VERSION, "id": sweep_id, **sweep.model_dump(exclude={"row"})})
    write_json(location.directory / "row.json", {"label": location.label, "variant": location.variant, "seed": seed})
    (location.directory / "failure.txt").unlink(missing_ok=True)


def _build_command(run_directory: RunDirectory, settings: Settings) -> list[str]:
    """Return the command that resumes `run_directory`. It trusts the modules in `settings`, which the user wrote."""
    path = quote_override_value(str(run_directory.path))
    trust = ",".join([*settings.trust, *find_modules_requiring_trust(settings.model_dump())])
    return [sys.executable, "-u", "-m", "forgery.run", f"resume={path}", f"hydra.run.dir={path}", f"trust=[{trust}]"]


def _run_on_secondary_rank(run_directory: RunDirectory, settings: Settings) -> None:
    """Wait until rank 0 has initialised `run_directory`, then run the job. SLURM calls each job on every rank."""
    deadline = time.monotonic() + RANK_TIMEOUT_SECONDS
    while not _matches_settings(run_directory, settings):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Rank 0 did not initialise {run_directory.path} within {RANK_TIMEOUT_SECONDS} seconds")
        time.sleep(1)
    with block_requeue_signals():  # only rank 0 requeues
        subprocess.run(_build_command(run_directory, settings), check=True)
