"""A scorer that runs a checkpoint's network in PyTorch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import nn

from forgery.detection.adapters import merge_adapters
from forgery.detection.checkpoint import DetectorMetadata, load_network
from forgery.detection.scoring import score_batch
from forgery.devices import disable_tf32, has_bf16, resolve_device
from forgery.errors import UserError
from forgery.inference.scorer import ModelMetadata, Scores, compute_cpu_batch_size

MAX_BF16_SCORE_ERROR = 0.05
GPU_FRAMES_PER_BATCH = 32


class TorchScorer:
    """A scorer that computes in float32, or under bfloat16 autocast if `fast` is set."""

    def __init__(
        self, metadata: DetectorMetadata, network: nn.Module, device: torch.device, fast: bool = False
    ) -> None:
        if fast and (device.type == "mps" or not has_bf16(device.type == "cuda")):
            raise UserError(f"--fast requires hardware support for bfloat16, which device={device} lacks. Omit --fast.")
        self.checkpoint_metadata = metadata
        self.network = network.to(device).eval()
        self.device = device
        self.fast = fast
        self._is_precision_validated = False
        self.metadata = ModelMetadata(
            metadata.crop,
            metadata.calibration,
            metadata.out_of_distribution,
            metadata.about.to_display_dict(),
            metadata.threshold_set_on,
            metadata.attribution,
        )
        gpu_batch_size = max(GPU_FRAMES_PER_BATCH // metadata.crop.frames, 1)
        self.batch_size = compute_cpu_batch_size(metadata.crop) if device.type == "cpu" else gpu_batch_size

    @classmethod
    def load(cls, run: Path, device: str, trust: Sequence[str] = (), fast: bool = False) -> Self:
        torch_device = resolve_device(device)
        metadata, network = load_network(run, trust)
        merge_adapters(network)
        return cls(metadata, network, torch_device, fast)

    def __call__(self, inputs: dict[str, np.ndarray]) -> Scores:
        scores = self._run_network(inputs, use_bf16=self.fast)
        if self.fast and not self._is_precision_validated:
            self._validate_precision(inputs, scores.logit)
        return scores

    def _validate_precision(self, inputs: dict[str, np.ndarray], bf16_logits: np.ndarray) -> None:
        """Compare `bf16_logits` with float32 on the first batch, because some networks are unstable in bfloat16."""
        to_score = self.metadata.calibration.to_score
        float32_logits = self._run_network(inputs, use_bf16=False).logit
        max_abs_error = np.abs(to_score(bf16_logits) - to_score(float32_logits)).max()
        if max_abs_error > MAX_BF16_SCORE_ERROR:
            raise UserError(
                f"--fast changes this model's scores by up to {max_abs_error:.2f}, "
                f"and the tolerance is {MAX_BF16_SCORE_ERROR}. Omit --fast."
            )
        self._is_precision_validated = True

    def _run_network(self, inputs: dict[str, np.ndarray], use_bf16: bool) -> Scores:
        tensors = {name: torch.from_numpy(values).to(self.device) for name, values in inputs.items()}
        precision = torch.autocast(self.device.type, torch.bfloat16) if use_bf16 else disable_tf32()
        current_device = torch.cuda.device(self.device if self.device.type == "cuda" else -1)  # it is thread-local
        with torch.inference_mode(), precision, current_device:
            outputs = score_batch(self.network, self.checkpoint_metadata, tensors.pop("images"), tensors)
        return Scores(**{name: values.float().cpu().numpy() for name, values in outputs.items()})
