"""The parameter count and the FLOPs of a detector model."""

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from forgery.detection.contract import create_example_inputs
from forgery.faces.crop import CropConfig


def measure_complexity(network: nn.Module, crop_config: CropConfig) -> dict[str, int]:
    """Return the parameter counts, and the FLOPs of the matrix products and convolutions for one crop or clip."""
    parameters = list(network.parameters())
    device = parameters[0].device if parameters else "cpu"
    inputs = {name: tensor.to(device) for name, tensor in create_example_inputs(crop_config, 1).items()}
    # The counter has no formula for the fused attention kernel of the CPU.
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network.eval()(inputs.pop("images"), **inputs)
    return {
        "parameters": sum(parameter.numel() for parameter in parameters),
        "trainable_parameters": sum(parameter.numel() for parameter in parameters if parameter.requires_grad),
        "flops": counter.get_total_flops(),
    }
