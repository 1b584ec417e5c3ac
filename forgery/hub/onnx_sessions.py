"""ONNX Runtime sessions, with telemetry disabled."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from forgery.environment import set_library_environment
from forgery.storage.files import compute_sha256, get_cache_directory, write_atomically

with set_library_environment():  # onnxruntime reads its environment variable on import
    import onnxruntime

PROVIDERS = {"cuda": "CUDAExecutionProvider", "cpu": "CPUExecutionProvider"}


def list_onnx_devices() -> list[str]:
    return [name for name, provider in PROVIDERS.items() if provider in onnxruntime.get_available_providers()]


def open_session(model: Path | bytes, threads: int = 1, device: str = "cpu") -> Any:
    """Create a thread-safe inference session for `model`. With `threads=1` it is also fork-safe."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # spinning starves other threads
    return onnxruntime.InferenceSession(model, options, [PROVIDERS[device]])


def get_converted_model(name: str, sha256: str, convert: Callable[[], Any]) -> Path | bytes:
    """Return the ONNX model that `convert` builds, cached as `name` because importing `onnx` is slow."""
    cache_path = get_cache_directory() / "models" / name
    if cache_path.is_file() and compute_sha256(cache_path) == sha256:
        return cache_path
    content: bytes = convert().SerializeToString()
    with suppress(OSError), write_atomically(cache_path) as temporary_path:
        temporary_path.write_bytes(content)
    return content
