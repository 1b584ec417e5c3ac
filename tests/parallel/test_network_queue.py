import multiprocessing
import os
import threading
import time

import pytest

from forgery.parallel.network_queue import NetworkQueue
from forgery.parallel.processes import map_in_processes
from forgery.parallel.threads import map_in_threads

TIMEOUT_SECONDS = 60


def test_requests_of_workers_run_in_the_parent_as_one_batch_while_it_is_busy():
    batch_sizes = []

    def run_slow_network(requests):
        batch_sizes.append(len(requests))
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while sum(batch_sizes) + len(queue.waiting) < 4 and time.monotonic() < deadline:
            time.sleep(0.01)
        return [(2 * request, os.getpid()) for request in requests]

    queue = NetworkQueue([run_slow_network], max_batch_size=8)
    assert list(map_in_processes(queue, range(4), 4)) == [(2 * request, os.getpid()) for request in range(4)]
    assert len(batch_sizes) <= 2


def test_replicas_run_concurrently():
    barrier = threading.Barrier(2)

    def create_replica(name):
        return lambda requests: [(barrier.wait(TIMEOUT_SECONDS), name)[1]]

    queue = NetworkQueue([create_replica("first"), create_replica("second")])
    assert sorted(map_in_threads(queue, range(4), 2)) == ["first", "first", "second", "second"]


def test_network_error_reaches_the_worker_and_the_queue_continues():
    queue = NetworkQueue([lambda requests: [1 / request for request in requests]])
    with pytest.raises(ZeroDivisionError):
        list(map_in_processes(queue, [1, 0], 2))
    assert queue(4) == 0.25


def test_queue_works_after_the_caller_forks():
    queue = NetworkQueue([lambda requests: [os.getpid()]])
    queue(None)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(queue(None) != os.getpid()), daemon=True
    )
    child.start()
    child.join(TIMEOUT_SECONDS)
    assert child.exitcode == 0
