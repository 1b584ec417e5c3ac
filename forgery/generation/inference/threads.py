"""Thread limits for generation. Half of its work is outside the networks, so whole samples run in parallel."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from forgery.environment import disable_opencv_threads


@contextmanager
def limit_library_threads(torch_thread_count: int) -> Iterator[None]:
    """Disable OpenCV's threads and limit PyTorch's, and restore both on exit."""
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(max(torch_thread_count, 1))
    try:
        with disable_opencv_threads():
            yield
    finally:
        torch.set_num_threads(previous_thread_count)
