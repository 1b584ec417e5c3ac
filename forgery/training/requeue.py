"""Requeueing of a SLURM job before its time limit. This module does not import torch, so it can act at start-up."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from forgery.environment import is_first_rank


def install_requeue_handler() -> None:
    """Requeue the SLURM job on SIGUSR1 (`sbatch --signal=USR1@90`). It resumes from its last validation.

    Lightning's handler covers only training, and saves a mid-epoch checkpoint that it later tests instead of the best.
    """
    if "SLURM_JOB_ID" in os.environ and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGUSR1, partial(_requeue_job, os.getpid()))


@contextmanager
def block_requeue_signals() -> Iterator[None]:
    """Block SIGUSR1 and submitit's SIGUSR2 in this thread, and permanently in the subprocesses that it starts.

    SLURM signals every process of a job, but only the parent process may requeue it, and the others must survive.
    """
    if "SLURM_JOB_ID" not in os.environ:
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGUSR2])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _requeue_job(owner_pid: int, *_: Any) -> None:
    if os.getpid() != owner_pid or not is_first_rank():  # forked loader workers inherit the handler
        return
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # a repeated signal must not requeue the job again
    job_id = os.environ["SLURM_JOB_ID"]
    if array_job_id := os.environ.get("SLURM_ARRAY_JOB_ID"):  # one task's job ID also names the whole array
        job_id = f"{array_job_id}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    subprocess.run(["scontrol", "requeue", job_id], check=False)
