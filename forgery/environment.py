"""The process environment: CPU count, distributed rank, and the variables and threads of libraries."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

CPU_COUNT = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# With "fork", workers inherit the imported modules and share the dataset's memory. "forkserver", Python's default,
# imports and unpickles both in each worker, and reruns the user's script. "fork" is safe only on Linux.
WORKER_START_METHOD = "fork" if sys.platform == "linux" else "spawn"
LIBRARY_ENVIRONMENT = {
    "NO_ALBUMENTATIONS_UPDATE": "1",  # these four libraries would otherwise send telemetry or check for updates
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "WANDB_ERROR_REPORTING": "false",
    "THP_MEM_ALLOC_ENABLE": "1",  # without huge pages, a quarter of a network's time on a CPU goes to page faults
}


@contextmanager
def set_library_environment() -> Iterator[None]:
    """Set the variables of `LIBRARY_ENVIRONMENT` that are not set yet, and remove them on exit."""
    added_names = LIBRARY_ENVIRONMENT.keys() - os.environ.keys()
    os.environ.update({name: LIBRARY_ENVIRONMENT[name] for name in added_names})
    try:
        yield
    finally:
        for name in added_names:
            os.environ.pop(name, None)


@contextmanager
def disable_opencv_threads() -> Iterator[None]:
    """Disable OpenCV's thread pool, which can deadlock in forked workers, and restore it on exit."""
    import cv2

    previous_thread_count = cv2.getNumThreads()
    cv2.setNumThreads(0)
    try:
        yield
    finally:
        cv2.setNumThreads(previous_thread_count)


def is_first_rank() -> bool:
    """Return whether this is rank 0. The launcher's environment variables are used, so no process group is needed."""
    if "RANK" in os.environ:  # torchrun's global rank, which can differ from SLURM_PROCID
        return os.environ["RANK"] == "0"
    return all(os.environ.get(name, "0") == "0" for name in ("LOCAL_RANK", "NODE_RANK", "SLURM_PROCID"))
