"""Pipeline stages that run in threads. Their queues are bounded, so memory use is constant."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import islice, repeat

from forgery.environment import CPU_COUNT

THREAD_COUNT = min(CPU_COUNT, 8)  # more threads only contend for the GIL
PREFETCH_COUNT = 4


def map_in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], thread_count: int = THREAD_COUNT, queue_size: int | None = None
) -> Generator[R, None, None]:
    """Yield `function(item)` for `items` in order, computing up to `queue_size` results ahead of the consumer.

    `queue_size` defaults to `thread_count`. With `thread_count=0`, `function` runs in the calling thread.
    """
    if not thread_count:
        yield from map(function, items)
        return
    pending: deque[Future[R]] = deque()
    executor = ThreadPoolExecutor(thread_count)
    try:
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) > (queue_size or thread_count):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        executor.shutdown(cancel_futures=True)


def prefetch_items[T](items: Iterable[T]) -> Generator[T, None, None]:
    """Yield `items`, advancing their iterator in another thread by up to `PREFETCH_COUNT` items."""
    iterator = iter(items)
    with closing(map_in_threads(lambda _: list(islice(iterator, 1)), repeat(None), 1, PREFETCH_COUNT)) as results:
        while next_items := next(results):
            yield next_items[0]
