"""Console output: the handler for the package's log messages, and progress bars."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from forgery.environment import is_first_rank

PACKAGE_LOGGER = logging.getLogger("forgery")


@contextmanager
def log_to_console() -> Iterator[None]:
    """Write the package's log messages to stdout on the first rank, and restore the logger on exit."""
    if PACKAGE_LOGGER.handlers:  # an enclosing call or the caller has configured the logger
        yield
        return
    handler = logging.StreamHandler(sys.stdout)
    handler.addFilter(lambda _: is_first_rank())
    level, propagate = PACKAGE_LOGGER.level, PACKAGE_LOGGER.propagate
    PACKAGE_LOGGER.addHandler(handler)
    PACKAGE_LOGGER.setLevel(level or logging.INFO)
    PACKAGE_LOGGER.propagate = False
    try:
        yield
    finally:
        PACKAGE_LOGGER.removeHandler(handler)
        PACKAGE_LOGGER.setLevel(level)
        PACKAGE_LOGGER.propagate = propagate


def track_progress[T](items: Iterable[T], title: str, total: int | None = None) -> Iterable[T]:
    """Iterate over `items` with a progress bar on stderr, unless `total` is 1."""
    if total == 1:
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, title, total, console=Console(stderr=True))
