"""The Hydra entry point: `python -m forgery.run [overrides]` runs one job or one sweep."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from hydra.utils import UNSAFE_DISABLE_EXECUTION_CHECKS
from omegaconf import DictConfig, OmegaConf

from forgery import HOME
from forgery.config.compose import translate_hydra_errors
from forgery.config.paths import quote_path_override
from forgery.config.template import suggest_equivalents
from forgery.console import log_to_console
from forgery.engine.job import read_objective, run_job
from forgery.environment import set_library_environment
from forgery.errors import exit_on_user_error
from forgery.sweeps.runner import SweepRunner, export_slurm_sweep_id
from forgery.training.memory import keep_freed_memory
from forgery.training.requeue import install_requeue_handler

sweep_runner = SweepRunner()


# Hydra instantiates only the config that the user composes, which may name any code. It never sees a stored config.
@hydra.main(str(HOME / "conf"), "config", execution_whitelist=UNSAFE_DISABLE_EXECUTION_CHECKS)
def run_hydra_job(config: DictConfig) -> float | None:
    hydra_config = HydraConfig.get()
    if hydra_config.mode == RunMode.MULTIRUN:
        return sweep_runner(config, hydra_config)
    runtime: Any = OmegaConf.to_container(hydra_config.runtime)  # unresolved: a directory name may contain `${`
    output_directory = Path(runtime["output_dir"])
    with suppress(OSError):
        output_directory.rmdir()  # Hydra created it, but a rejected or resumed run must leave it absent
    with exit_on_user_error():
        return read_objective(run_job(config, output_directory, hydra_config.overrides.task))


def main() -> None:
    install_requeue_handler()
    export_slurm_sweep_id(sys.argv[1:])
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra re-raise exceptions instead of printing them
    keep_freed_memory()  # irreversible, so only this entry point calls it, never the Python API
    sys.argv[1:] = map(quote_path_override, sys.argv[1:])
    with exit_on_user_error(), set_library_environment(), log_to_console():
        with suggest_equivalents(sys.argv[1:]), translate_hydra_errors():
            run_hydra_job()
        sweep_runner.wait_for_jobs()
        if sweep_runner.online_directory:
            from forgery.sweeps.dashboard import SweepDashboard  # deferred: importing Lightning takes seconds

            SweepDashboard(sweep_runner.online_directory).publish()


if __name__ == "__main__":
    main()
