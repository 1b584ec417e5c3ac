import itertools
import threading

import pytest

from forgery.parallel.threads import map_in_threads, prefetch_items

TIMEOUT_SECONDS = 60


def test_results_keep_their_order_when_a_later_item_finishes_first():
    is_second_finished = threading.Event()

    def finish_in_reverse(index):
        assert index or is_second_finished.wait(TIMEOUT_SECONDS)
        is_second_finished.set()
        return index

    assert list(map_in_threads(finish_in_reverse, range(2), 2)) == [0, 1]


def test_input_is_read_only_as_far_as_the_queue_allows():
    counter = itertools.count()
    results = map_in_threads(abs, counter, 2, queue_size=5)
    assert [next(results) for _ in range(3)] == [0, 1, 2] and next(counter) == 3 + 5


def test_prefetched_item_is_produced_while_the_consumer_waits():
    is_second_produced = threading.Event()

    def produce_items():
        yield None
        is_second_produced.set()
        yield 0

    items = prefetch_items(produce_items())
    assert next(items) is None and is_second_produced.wait(TIMEOUT_SECONDS) and list(items) == [0]


def test_prefetching_raises_the_error_after_the_earlier_items():
    items = prefetch_items(1 / value for value in (1, 0))
    assert next(items) == 1
    with pytest.raises(ZeroDivisionError):
        next(items)
