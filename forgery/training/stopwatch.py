"""Timing of code on a device's own clock."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch


class Stopwatch:
    """An accumulator of the time that `device` is idle during the measured blocks.

    A GPU may still be running earlier steps while the host blocks, so there the blocks are timed with CUDA events,
    which need no synchronisation until they are read.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._host_seconds = 0.0
        self._event_pairs: list[tuple[torch.cuda.Event, torch.cuda.Event]] = []

    @contextmanager
    def measure_block(self) -> Iterator[None]:
        if self.device.type == "cuda":
            start_event = self._record_event()
            yield
            self._event_pairs.append((start_event, self._record_event()))
        else:
            start_time = time.perf_counter()
            yield
            self._host_seconds += time.perf_counter() - start_time

    def pop_seconds(self) -> float:
        """Synchronise the device, and return the time measured since the last call."""
        if self._event_pairs:
            torch.cuda.synchronize(self.device)
        seconds = self._host_seconds + sum(start.elapsed_time(end) for start, end in self._event_pairs) / 1000
        self._host_seconds, self._event_pairs = 0.0, []
        return seconds

    def _record_event(self) -> torch.cuda.Event:
        event = torch.cuda.Event(enable_timing=True)
        event.record(torch.cuda.current_stream(self.device))
        return event
