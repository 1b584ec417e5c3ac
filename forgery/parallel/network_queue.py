"""The pipeline stage that runs a network for many threads and worker processes."""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from forgery.parallel.processes import call_in_parent, is_worker_process, share_with_workers


class NetworkQueue[T, R]:
    """A queue of calls to `replicas`, the copies of a network. Each replica maps a list of requests to their results.

    Each replica has its own thread, because networks are not thread-safe and cuDNN caches its plans per thread. An idle
    replica takes up to `max_batch_size` of the waiting requests.
    """

    def __init__(self, replicas: Sequence[Callable[[list[T]], Sequence[R]]], max_batch_size: int = 1) -> None:
        self.replicas, self.max_batch_size = replicas, max_batch_size
        self._start_executor()
        share_with_workers(self)

    def _start_executor(self) -> None:
        self.process_id, self.lock, self.thread_state = os.getpid(), threading.Lock(), threading.local()
        self.waiting: deque[tuple[T, Future[R]]] = deque()
        bind_replica = partial(_bind_replica, self.thread_state, list(reversed(self.replicas)))
        self.executor = ThreadPoolExecutor(len(self.replicas), initializer=bind_replica)

    def __call__(self, request: T) -> R:
        if self.process_id != os.getpid():
            if is_worker_process():
                return call_in_parent(self, request)
            self._start_executor()  # the user's program has forked, which copies no threads
        future: Future[R] = Future()
        self.waiting.append((request, future))
        self.executor.submit(self._run_waiting_requests)
        return future.result()

    def _run_waiting_requests(self) -> None:
        with self.lock:
            batch = [self.waiting.popleft() for _ in range(min(len(self.waiting), self.max_batch_size))]
        if not batch:
            return
        try:
            outcomes = list(zip(batch, self.thread_state.replica([request for request, _ in batch]), strict=True))
        except BaseException as error:  # each caller raises it
            for _, future in batch:
                future.set_exception(error)
        else:
            for (_, future), result in outcomes:
                future.set_result(result)


def _bind_replica(thread_state: threading.local, unbound_replicas: list[object]) -> None:
    thread_state.replica = unbound_replicas.pop()
