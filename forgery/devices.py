"""Device selection and precision settings, shared by the CLI and the Python API."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import torch

from forgery.errors import UserError

_TF32_LOCK = Lock()
_saved_tf32_flags: list[bool] = []  # one for each active `disable_tf32`; the first is the caller's setting


def resolve_device(name: str = "auto") -> torch.device:
    """Return the device called `name`. "auto" selects the first available of CUDA, MPS and the CPU."""
    availability = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    choices = [device_type for device_type, is_available in availability.items() if is_available]
    name = choices[0] if name == "auto" else name
    choices += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if str(name) not in (*choices, "cpu:0", *(["mps:0"] if availability["mps"] else [])):
        raise UserError(f"There is no device {name} on this machine. Choices for `device`: auto, {', '.join(choices)}")
    # The current CUDA device is thread-local, and networks run in other threads.
    return torch.device(f"cuda:{torch.cuda.current_device()}" if name == "cuda" else name)


def has_bf16(on_gpu: bool) -> bool:
    """Return whether the GPU (if `on_gpu`) or CPU has native bfloat16. Emulation is slower than float32."""
    if on_gpu:
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def disable_tf32() -> Iterator[None]:
    """Disable TF32 in cuDNN's convolutions, which by default keep only 10 mantissa bits of each float32.

    The flag is process-wide, so it is restored only when the last of several threads exits.
    """
    with _TF32_LOCK:
        _saved_tf32_flags.append(torch.backends.cudnn.allow_tf32)
        torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        with _TF32_LOCK:
            torch.backends.cudnn.allow_tf32 = _saved_tf32_flags.pop()
