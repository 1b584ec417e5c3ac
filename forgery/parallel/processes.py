"""A pipeline stage that runs in forked processes, for work that holds the GIL too long to scale in threads."""

import gc
import mmap
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from itertools import pairwise
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, NoReturn
from weakref import WeakValueDictionary

import numpy as np

from forgery.environment import WORKER_START_METHOD, disable_opencv_threads
from forgery.errors import UserError
from forgery.parallel.threads import map_in_threads

QUEUED_ITEMS_PER_WORKER = 4  # a slow item stalls the other workers only after this many of theirs
SHARED_BUFFER_BYTES = 64 << 20  # per worker; only the pages that are written take memory
EXIT_TIMEOUT_SECONDS = 5

Outcome = tuple[Any, BaseException | None]  # a call's return value, or its exception


class _Channel:
    """One end of a pipe for alternating requests and replies. The data of arrays passes through `shared_buffer`."""

    def __init__(self, connection: Connection, shared_buffer: mmap.mmap) -> None:
        self.connection, self.shared_buffer = connection, memoryview(shared_buffer)
        self.lock = threading.Lock()  # held from a request to its reply

    def send(self, message: object) -> None:
        offsets = [0]

        def is_in_band(buffer: pickle.PickleBuffer) -> bool:
            if (end := offsets[-1] + buffer.raw().nbytes) > len(self.shared_buffer):
                return True
            self.shared_buffer[offsets[-1] : end] = buffer.raw()
            offsets.append(end)
            return False

        self.connection.send((pickle.dumps(message, 5, buffer_callback=is_in_band), offsets))

    def receive(self) -> Any:
        content, offsets = self.connection.recv()
        # NumPy releases the GIL while it copies.
        buffers = [np.array(self.shared_buffer[start:end]) for start, end in pairwise(offsets)]
        return pickle.loads(content, buffers=buffers)


_parent_channel: _Channel | None = None  # set in a worker
_shared_functions: WeakValueDictionary[int, Callable[[Any], Any]] = WeakValueDictionary()  # a fork preserves id()


def is_worker_process() -> bool:
    return _parent_channel is not None


def share_with_workers(function: Callable[[Any], Any]) -> None:
    """Allow the workers that start later to pass `function` to `call_in_parent`."""
    _shared_functions[id(function)] = function


def call_in_parent[T, R](function: Callable[[T], R], argument: T) -> R:
    """From a worker, call `function` in the parent process. A CUDA context or a thread does not survive a fork."""
    assert _parent_channel
    with _parent_channel.lock:
        _parent_channel.send((id(function), argument))
        return _unpack_outcome(_parent_channel.receive())


def map_in_processes[T, R](
    function: Callable[[T], R], items: Sequence[T], worker_count: int
) -> Generator[R, None, None]:
    """Yield `function(item)` for `items` in order, from up to `worker_count` processes, or threads without `fork`.

    The workers inherit `function` and `items`, so only results are pickled. They exit with this process, even if it is
    killed. A single worker is the calling thread.
    """
    worker_count = min(worker_count, len(items))
    queue_size = QUEUED_ITEMS_PER_WORKER * worker_count
    with disable_opencv_threads(), ExitStack() as stack:
        if worker_count < 2 or WORKER_START_METHOD != "fork":
            yield from map_in_threads(function, items, worker_count if worker_count > 1 else 0, queue_size)
            return
        idle_workers: SimpleQueue[_Worker] = SimpleQueue()

        def run_in_idle_worker(index: int) -> R:
            worker = idle_workers.get()
            try:
                return worker.run_item(index)
            finally:
                idle_workers.put(worker)

        results = map_in_threads(run_in_idle_worker, range(len(items)), worker_count, queue_size)
        stack.enter_context(closing(results))  # last on exit, when no thread is waiting for a worker's reply
        workers: list[_Worker] = []
        stack.callback(_stop_workers, workers)
        for _ in range(worker_count):
            workers.append(_Worker(lambda index: function(items[index])))
            idle_workers.put(workers[-1])
        for result in results:  # noqa: UP028 (`yield from` would close `results` before the workers are stopped)
            yield result


class _Worker:
    def __init__(self, function: Callable[[int], Any]) -> None:
        context, shared_buffer = multiprocessing.get_context("fork"), mmap.mmap(-1, SHARED_BUFFER_BYTES)
        parent_end, worker_end = context.Pipe()
        self.channel = _Channel(parent_end, shared_buffer)
        self.process = context.Process(
            target=_serve_items, args=(function, _Channel(worker_end, shared_buffer)), daemon=True
        )
        with worker_end:
            self.process.start()

    def run_item(self, index: int) -> Any:
        """Return the worker's result for the item at `index`, running its `call_in_parent` requests meanwhile."""
        try:
            self.channel.send(index)
            function_id, payload = self.channel.receive()
            while function_id is not None:
                self.channel.send(_capture_outcome(_shared_functions[function_id], payload))
                function_id, payload = self.channel.receive()
        except (EOFError, ConnectionError):
            raise UserError(
                f"Worker process {self.process.pid} crashed or was killed, possibly for lack of memory. "
                "Run the command again to resume it."
            ) from None
        return _unpack_outcome(payload)


def _stop_workers(workers: list[_Worker]) -> None:
    for worker in workers:
        worker.process.terminate()
    for worker in workers:
        worker.process.join(EXIT_TIMEOUT_SECONDS)
        worker.process.kill()
        worker.process.join()


def _serve_items(function: Callable[[int], Any], channel: _Channel) -> NoReturn:
    """Run in a worker: reply to each item index from the parent, until SIGTERM."""
    global _parent_channel
    gc.freeze()  # collecting an inherited CUDA tensor would abort the process
    _parent_channel = channel
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__  # a progress bar's proxies may hold an inherited lock
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # unwinding removes the temporary files
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        while True:
            channel.send((None, _capture_outcome(function, channel.receive())))
    except Exception:  # the outcome cannot be pickled
        traceback.print_exc()
    finally:
        os._exit(1)  # skips the inherited exit handlers


def _exit_with_parent() -> NoReturn:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _capture_outcome(function: Callable[[Any], Any], argument: object) -> Outcome:
    try:
        return function(argument), None
    except (Exception, KeyboardInterrupt) as error:
        if not isinstance(error, UserError):  # pickling drops the traceback
            error.add_note(f"In process {os.getpid()}:\n{''.join(traceback.format_tb(error.__traceback__))}")
        return None, error


def _unpack_outcome(outcome: Outcome) -> Any:
    result, error = outcome
    if error:
        raise error
    return result
