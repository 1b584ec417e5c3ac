"""Selection of the scorer for a model file. Runtimes are imported lazily, so that ONNX does not import torch."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from forgery.detection.model_path import PRETRAINED_PATH, resolve_model_path
from forgery.errors import UserError
from forgery.hub.repositories import is_hub_uri
from forgery.inference.scorer import Scorer

GPU_DEVICE_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # NVIDIA, AMD and WSL


def load_scorer(run: Path, device: str = "auto", trust: Sequence[str] = (), fast: bool = False) -> Scorer:
    """Load `run`, a run directory, a model file or an `hf://` URI. It computes in bfloat16 if `fast`, else float32."""
    if run.suffix.lower() == ".onnx" and not is_hub_uri(run):
        if fast:
            raise UserError(f"--fast requires a run or a checkpoint, but {run} is an ONNX file, which uses float32.")
        from forgery.inference.onnx_scorer import OnnxScorer

        return OnnxScorer(run, device)
    is_on_cpu = device == "cpu" or (device == "auto" and _is_cpu_only_machine())
    if resolve_model_path(run) == PRETRAINED_PATH and is_on_cpu and not fast:
        from forgery.inference.shipped_scorer import ShippedScorer

        with suppress(OSError):  # with a read-only cache, PyTorch runs the model instead
            return ShippedScorer()
    from forgery.inference.torch_scorer import TorchScorer

    return TorchScorer.load(run, device, trust, fast)


def _is_cpu_only_machine() -> bool:
    """Check for GPU drivers without importing torch, which would double the latency of the first prediction."""
    return sys.platform == "linux" and not any(Path(device_file).exists() for device_file in GPU_DEVICE_FILES)
