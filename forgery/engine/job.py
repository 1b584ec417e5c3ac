"""Execution of one job, from its composed config to its finished run directory."""

import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from omegaconf import DictConfig

from forgery.config.compose import build_resumed_settings, to_settings
from forgery.config.debug import apply_debug_settings
from forgery.config.relevant import get_relevant_settings
from forgery.config.settings import Settings, parse_settings
from forgery.config.template import suggest_equivalents
from forgery.config.unused import get_overridden_keys, validate_overrides_are_used
from forgery.environment import disable_opencv_threads, is_first_rank
from forgery.runs.directory import RunDirectory
from forgery.storage.files import get_cache_directory
from forgery.training.requeue import install_requeue_handler

logger = logging.getLogger(__name__)


def run_job(config: DictConfig, output_directory: Path, overrides: Sequence[str]) -> RunDirectory:
    install_requeue_handler()
    with suggest_equivalents(overrides):
        if config.get("debug") and not config.resume:
            return _run_debug_job(apply_debug_settings(build_settings(config, overrides)), overrides)
        return _run_or_resume_job(config, output_directory, overrides)


def _run_debug_job(settings: Settings, overrides: Sequence[str]) -> RunDirectory:
    """Run the job in a temporary directory, so that it can neither replace a result nor be mistaken for one."""
    validate_overrides_are_used(settings, overrides)
    assert settings.debug
    logger.info("debug=%s: this run uses few steps and faces, and keeps no files.", settings.debug.name)
    (parent_directory := get_cache_directory() / "debug").mkdir(parents=True, exist_ok=True)  # all nodes can reach it
    with TemporaryDirectory(dir=parent_directory) as directory:
        _execute_job(settings, RunDirectory(Path(directory)), is_new=True)
    logger.info("debug=%s ran to its end.", settings.debug.name)
    return RunDirectory(Path(directory))


def _run_or_resume_job(config: DictConfig, output_directory: Path, overrides: Sequence[str]) -> RunDirectory:
    if config.resume:
        run_directory = RunDirectory.from_path(Path(str(config.resume)), ["last.ckpt"])
        settings = build_resumed_settings(run_directory.read_config(), run_directory.path, config, overrides)
        is_new = False
    else:
        settings = build_settings(config, overrides)
        validate_overrides_are_used(settings, overrides)
        requeued_run = _find_requeued_run(settings, output_directory)
        run_directory = requeued_run or RunDirectory(output_directory)
        is_new = requeued_run is None
    if not is_new and run_directory.is_finished:
        logger.info("%s has already finished.", run_directory.path)
    else:
        _execute_job(settings, run_directory, is_new)
    return run_directory


def _execute_job(settings: Settings, run_directory: RunDirectory, is_new: bool) -> None:
    with ExitStack() as stack:
        if is_first_rank():
            stack.enter_context(run_directory.acquire_lock())
            if is_new:
                run_directory.initialise_run(settings.model_dump())
        from forgery.engine.dispatch import dispatch_job  # deferred: importing torch takes seconds

        with disable_opencv_threads():
            dispatch_job(settings, run_directory)


def build_settings(config: DictConfig, overrides: Sequence[str]) -> Settings:
    settings = to_settings(config)
    if not (settings.checkpoint or settings.init_from):
        return settings
    from forgery.engine.inherit import inherit_model_settings

    return inherit_model_settings(config, get_overridden_keys(overrides))


def read_objective(run_directory: RunDirectory, maximise: bool = True) -> float | None:
    """Return the objective of a hyperparameter search: the best checkpoint's validation metric or generator loss.

    The metric, AUC or an attribution's macro-F1, is subtracted from 1 unless `maximise` is set, which negates the loss.
    """
    validation = run_directory.read_metrics()["val"] if run_directory.is_finished else {}
    if (score := validation.get("macro_f1", validation.get("auc"))) is not None:
        return score if maximise else 1 - score
    if "loss" in validation:
        return -validation["loss"] if maximise else validation["loss"]
    return None


def _find_requeued_run(settings: Settings, output_directory: Path) -> RunDirectory | None:
    """Find the run that this SLURM job started before it was requeued. Its default name has an earlier timestamp."""
    if os.environ.get("SLURM_RESTART_COUNT", "0") == "0":
        return None
    expected = get_relevant_settings(settings)
    for run_directory in map(RunDirectory, [output_directory, *sorted(output_directory.parent.glob("*"))]):
        is_same_job = run_directory.is_started and run_directory.info.slurm_job == os.environ.get("SLURM_JOB_ID")
        if is_same_job and get_relevant_settings(parse_settings(run_directory.read_config())) == expected:
            return run_directory
    return None
