"""A pool that runs sweep jobs as parallel subprocesses, which divide the GPUs and CPU cores between them."""

import logging
import os
import subprocess
from collections import deque
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Literal, NamedTuple

import psutil

from forgery.config.settings import Settings
from forgery.environment import CPU_COUNT
from forgery.runs.directory import RunDirectory
from forgery.storage.files import write_text
from forgery.training.requeue import block_requeue_signals

logger = logging.getLogger(__name__)

MAX_FAILURE_LINES = 60
USER_ERROR_EXIT_CODE = 2
MEMORY_PER_CPU_JOB_BYTES = 4 << 30
MEMORY_PER_GPU_JOB_BYTES = 8 << 30  # of the GPU's memory, and as much of the host's
CORES_PER_GPU_JOB = 2


class WorkerSlot(NamedTuple):
    environment: dict[str, str]
    cores: list[int]


class Gpu(NamedTuple):
    id: str  # its value in CUDA_VISIBLE_DEVICES
    memory_bytes: int


class Job(NamedTuple):
    command: list[str]
    run_directory: RunDirectory
    name: str


class JobPool:
    def __init__(self, settings: Settings, job_count: int) -> None:
        is_serial = 1 in (settings.jobs, job_count) or ("ddp" in settings.strategy.name and settings.jobs == "auto")
        self.gpus = [] if is_serial or settings.strategy.accelerator == "cpu" else list_gpus()
        slots = (
            [WorkerSlot({}, list_cores())] if is_serial else allocate_worker_slots(settings.jobs, job_count, self.gpus)
        )
        self.free_slots = _to_queue(slots)
        self.is_parallel = len(slots) > 1
        # A job's GPU memory is only estimated, so one that fails on a shared GPU is retried with a GPU of its own.
        self.can_retry = settings.jobs == "auto" and 0 < len(self.gpus) < len(slots)
        self.jobs_to_retry: list[Job] = []
        self.threads: list[Thread] = []
        self.children: list[subprocess.Popen[str]] = []
        self.is_terminating = False
        self.failure_paths: list[Path] = []
        self.forwarded_lines: set[str] = set()

    def start_job(self, command: list[str], run_directory: RunDirectory, name: str) -> None:
        """Block until a slot is free, then run `command` in the background."""
        self._start_thread(Job(command, run_directory, name), self.free_slots, self.can_retry)

    def wait_for_jobs(self) -> None:
        """Wait for all jobs. If a signal handler raises, as submitit's does after a requeue, terminate them first."""
        try:
            self._join_threads()
            jobs, self.jobs_to_retry = self.jobs_to_retry, []
            if jobs:
                exclusive_slots = _to_queue(allocate_worker_slots(len(self.gpus), len(jobs), self.gpus))
                for job in jobs:
                    self._start_thread(job, exclusive_slots, can_retry=False)
                self._join_threads()
        except BaseException:
            self.is_terminating = True
            for child in self.children:
                child.terminate()
            raise

    def _start_thread(self, job: Job, free_slots: SimpleQueue[WorkerSlot], can_retry: bool) -> None:
        self.threads.append(Thread(target=self._run_job, args=(job, free_slots.get(), free_slots, can_retry)))
        self.threads[-1].start()

    def _join_threads(self) -> None:
        for thread in self.threads:
            thread.join()

    def _run_job(self, job: Job, slot: WorkerSlot, free_slots: SimpleQueue[WorkerSlot], can_retry: bool) -> None:
        """Run `job`, and copy its output to stdout and log.txt. On failure, write the tail to failure.txt."""
        command, run_directory, name = job
        output_tail: deque[str] = deque(maxlen=MAX_FAILURE_LINES)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
        exit_code = -1
        try:
            with (
                block_requeue_signals(),
                (run_directory.path / "log.txt").open("a", encoding="utf-8", buffering=1) as log_file,
                subprocess.Popen(command, env=os.environ | slot.environment, **pipes) as child,  # type: ignore[call-overload]
            ):
                self.children.append(child)
                with suppress(AttributeError, OSError):  # the call is Linux-only, and the child may have exited
                    os.sched_setaffinity(child.pid, slot.cores)
                for line in child.stdout:
                    self._forward_line(line, run_directory, name)
                    log_file.write(line)
                    output_tail.append(line)
            exit_code = child.returncode
        finally:
            free_slots.put(slot)
            has_failed = exit_code and not self.is_terminating
            if has_failed and can_retry and exit_code != USER_ERROR_EXIT_CODE:
                self.jobs_to_retry.append(job)
                logger.warning("%s failed on a shared GPU, with exit code %d. It will resume alone.", name, exit_code)
            elif has_failed:
                failure_path = run_directory.path / "failure.txt"
                self.failure_paths.append(failure_path)
                signal_message = f"killed by signal {-exit_code}" if exit_code < 0 or not output_tail else ""
                write_text(failure_path, "".join(output_tail) + signal_message)
                logger.error("%s failed with exit code %d.", name, exit_code)

    def _forward_line(self, line: str, run_directory: RunDirectory, name: str) -> None:
        """Copy `line` to stdout, unless it is duplicate start-up output, such as a note on the shared dataset."""
        if line not in self.forwarded_lines or has_results(run_directory):
            self.forwarded_lines.add(line)
            print(f"{name} | {line}" if self.is_parallel else line, end="", flush=True)


def has_results(run_directory: RunDirectory) -> bool:
    return run_directory.is_finished or any(run_directory.checkpoint_directory.glob("*.ckpt"))


def allocate_worker_slots(jobs: int | Literal["auto"], job_count: int, gpus: list[Gpu]) -> list[WorkerSlot]:
    """Return one slot per concurrent job. The jobs on one GPU share its cores, so that none idles as others finish."""
    cores = list_cores()
    slot_count = min(job_count, _count_concurrent_jobs(gpus) if jobs == "auto" else jobs)
    partition_count = min(len(gpus) or slot_count, slot_count)
    slots = []
    for index in range(slot_count):
        environment = {"OMP_NUM_THREADS": str(len(cores[index % len(cores) :: slot_count]))}
        if gpus:
            environment["CUDA_VISIBLE_DEVICES"] = gpus[index % len(gpus)].id
        slots.append(WorkerSlot(environment, cores[index % partition_count % len(cores) :: partition_count]))
    return slots


def _count_concurrent_jobs(gpus: list[Gpu]) -> int:
    core_count, host_memory_bytes = len(list_cores()), psutil.virtual_memory().total
    if not gpus:
        return max(min(core_count, host_memory_bytes // MEMORY_PER_CPU_JOB_BYTES), 1)
    memory_bytes = min(host_memory_bytes // len(gpus), *(gpu.memory_bytes for gpu in gpus))
    jobs_per_gpu = min(core_count // len(gpus) // CORES_PER_GPU_JOB, memory_bytes // MEMORY_PER_GPU_JOB_BYTES)
    return len(gpus) * max(jobs_per_gpu, 1)


def list_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else list(range(CPU_COUNT))


def list_gpus() -> list[Gpu]:
    import torch

    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [
        Gpu(
            visible_devices.split(",")[index] if visible_devices else str(index),
            torch.cuda.get_device_properties(index).total_memory,
        )
        for index in range(torch.cuda.device_count())
    ]


def _to_queue(slots: list[WorkerSlot]) -> SimpleQueue[WorkerSlot]:
    queue = SimpleQueue[WorkerSlot]()
    for slot in slots:
        queue.put(slot)
    return queue
