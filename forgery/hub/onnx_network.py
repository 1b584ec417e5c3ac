"""A face network that any thread or worker process can call, on the CPU or on a GPU."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from forgery.hub.onnx_sessions import open_session
from forgery.parallel.network_queue import NetworkQueue

MAX_MERGED_CALLS = 64
ModelSource = Callable[[], Path | bytes]


class OnnxNetwork:
    """The ONNX model that `get_model` returns, loaded on first use.

    Without `torch_device`, it runs in ONNX Runtime in the calling thread. With it, concurrent calls run as one batch.
    """

    def __init__(self, get_model: ModelSource, torch_device: str | None = None) -> None:
        self._get_model, self._session, self._lock = get_model, None, Lock()
        self._queue = None
        if torch_device:
            get_graph = cache(partial(_load_torch_graph, get_model, torch_device))
            self._queue = NetworkQueue([lambda batches: get_graph()(batches)], MAX_MERGED_CALLS)

    def __call__(self, batch: np.ndarray) -> list[np.ndarray]:
        """Return the model's outputs for `batch`, which is cast to float32."""
        return self._queue(batch) if self._queue else self.run_on_cpu(batch)

    def run_on_cpu(self, batch: np.ndarray) -> list[np.ndarray]:
        session = self.load_session()
        return session.run(None, {session.get_inputs()[0].name: batch.astype(np.float32, copy=False)})

    def load_session(self) -> Any:
        with self._lock:
            self._session = self._session or open_session(self._get_model())
        return self._session


def _load_torch_graph(get_model: ModelSource, device: str) -> Callable[[list[np.ndarray]], list[list[np.ndarray]]]:
    from forgery.hub.torch_graph import TorchGraph  # imported lazily: ONNX Runtime does not need torch

    return TorchGraph(get_model(), device)
