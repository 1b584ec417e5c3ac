import os
import re
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def synchronise_device() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def measure_seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def compare_durations(title: str, function: Callable[[], object], baseline: Callable[[], object], rounds: int) -> None:
    """Print the median durations of `function` and `baseline`, interleaved over `rounds`."""
    duration, baseline_duration = map(
        statistics.median,
        zip(*((measure_seconds(function), measure_seconds(baseline)) for _ in range(rounds)), strict=True),
    )
    print_ratio(title, duration, baseline_duration)


def print_ratio(title: str, duration: float, baseline_duration: float) -> None:
    speedup = baseline_duration / duration
    print(
        f"  {title}: {1e3 * duration:.2f} ms against {1e3 * baseline_duration:.2f} ms, {speedup:.2f}×",
        flush=True,
    )


@contextmanager
def pin_to_one_core() -> Iterator[None]:
    cores, threads = os.sched_getaffinity(0), torch.get_num_threads()
    os.sched_setaffinity(0, {min(cores)})
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):  # BLAS threads that share one core busy-wait on each other
            yield
    finally:
        os.sched_setaffinity(0, cores)
        torch.set_num_threads(threads)


def read_memory_mb(field: str, pid: int | str = "self", file: str = "status") -> float:
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/{file}").read_text())[1]) / 1024
