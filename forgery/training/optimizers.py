"""Optimisers that PyTorch lacks."""

from collections.abc import Callable
from typing import Any

import torch

from forgery.errors import UserError


class Sam(torch.optim.SGD):
    """Sharpness-aware minimisation (Foret et al., ICLR 2021): SGD on the gradient after an ascent step of `rho`."""

    def __init__(
        self, params: Any, lr: float, momentum: float = 0.9, weight_decay: float = 0, rho: float = 0.05
    ) -> None:
        super().__init__(params, lr, momentum, weight_decay=weight_decay)
        self.rho = rho

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:  # type: ignore[override]
        if closure is None:
            raise UserError(
                "optimizer=sam does not support strategy.precision=16-mixed. Set it to bf16-mixed or 32-true."
            )
        with torch.enable_grad():
            loss = closure()
        parameters = [
            parameter for group in self.param_groups for parameter in group["params"] if parameter.grad is not None
        ]
        original_values = [parameter.clone() for parameter in parameters]
        gradient_norm = torch.nn.utils.get_total_norm([parameter.grad for parameter in parameters])
        for parameter in parameters:
            parameter.add_(parameter.grad * (self.rho / (gradient_norm + 1e-12)))
        with torch.enable_grad():
            closure()
        for parameter, original in zip(parameters, original_values, strict=True):
            parameter.copy_(original)
        super().step()
        return loss
