import multiprocessing
import os
import signal

import numpy as np
import pytest

from forgery.errors import UserError
from forgery.parallel import processes
from forgery.parallel.processes import map_in_processes
from forgery.storage.files import write_atomically

TIMEOUT_SECONDS = 60


def test_workers_run_concurrently_and_results_keep_their_order():
    barrier = multiprocessing.Barrier(3)

    def wait_for_other_workers(item):
        barrier.wait(TIMEOUT_SECONDS)
        return item, os.getpid()

    items, process_ids = zip(*map_in_processes(wait_for_other_workers, range(6), 3), strict=True)
    assert items == tuple(range(6)) and len(set(process_ids) - {os.getpid()}) == 3


def test_arrays_arrive_intact_whether_or_not_they_fit_the_shared_buffer(monkeypatch):
    monkeypatch.setattr(processes, "SHARED_BUFFER_BYTES", 4096)

    def create_arrays(seed):
        values = np.random.default_rng(seed).random((seed, 20))
        return [values, values.T, values[:, ::2], values.astype(np.uint8), values[:0]]

    for seed, arrays in enumerate(list(map_in_processes(create_arrays, range(40), 2))):
        assert all(map(np.array_equal, arrays, create_arrays(seed))) and arrays[0].flags.writeable


def test_worker_error_is_raised_with_its_traceback_after_the_earlier_results():
    results = map_in_processes(lambda value: 1 / value, [1, 0, 2], 2)
    assert next(results) == 1
    with pytest.raises(ZeroDivisionError, match="1 / value"):
        next(results)
    assert not multiprocessing.active_children()


def test_killed_worker_raises_user_error():
    with pytest.raises(UserError, match="crashed or was killed"):
        list(map_in_processes(lambda _: os.kill(os.getpid(), signal.SIGKILL), range(4), 2))


def test_closing_stops_busy_workers_and_removes_their_temporary_files(tmp_path):
    is_writing = multiprocessing.Event()

    def write_forever(index):
        if index:
            with write_atomically(tmp_path / "file") as temporary_path:
                temporary_path.touch()
                is_writing.set()
                signal.pause()

    results = map_in_processes(write_forever, range(2), 2)
    assert next(results) is None and is_writing.wait(TIMEOUT_SECONDS)
    results.close()
    assert not multiprocessing.active_children() and not list(tmp_path.iterdir())


def test_threads_replace_processes_without_fork(monkeypatch):
    monkeypatch.setattr(processes, "WORKER_START_METHOD", "spawn")
    assert list(map_in_processes(lambda item: (item, os.getpid()), "ab", 2)) == [("a", os.getpid()), ("b", os.getpid())]
