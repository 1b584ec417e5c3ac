"""Effort (Yan et al., ICML 2025): only the smallest singular components of each attention weight are trained."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from forgery.detection.adapters import ATTENTION_SUFFIXES
from forgery.detection.network import Network
from forgery.detection.output import Output
from forgery.errors import UserError


class Effort(Network):
    def __init__(
        self, backbone: dict[str, Any], size: int, rank: int = 1, orthogonality: float = 0, keep_norm: float = 0
    ) -> None:
        super().__init__(backbone, size)
        self.orthogonality, self.keep_norm = orthogonality, keep_norm
        layers = {name: layer for name, layer in self.backbone.named_modules() if name.endswith(ATTENTION_SUFFIXES)}
        if not layers:
            raise UserError(
                f"model=effort requires a vision transformer, got backbone.model={self.backbone_config.model}"
            )
        self.backbone.requires_grad_(False).get_classifier().requires_grad_()  # type: ignore[operator]
        for name, layer in layers.items():
            self.backbone.set_submodule(name, SvdResidual(layer, rank))

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Output:
        output = self.classify_inputs(self.normalise_images(images))
        if labels is None or not (self.orthogonality or self.keep_norm):
            return output
        with torch.autocast(images.device.type, enabled=False):
            layers = [layer for layer in self.modules() if isinstance(layer, SvdResidual)]
            orthogonality = torch.cat([layer.compute_orthogonality_loss() for layer in layers]).mean()
            keep_norm = torch.cat([layer.compute_norm_loss() for layer in layers]).mean()
        losses = {"orthogonality": self.orthogonality * orthogonality, "keep_norm": self.keep_norm * keep_norm}
        return output._replace(losses=losses)


class SvdResidual(nn.Module):
    """A frozen weight `main` plus a trainable u diag(s) vᵀ. timm's fused QKV weight is split into square blocks."""

    main: Tensor
    first_u: Tensor
    first_s: Tensor
    first_v: Tensor

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        self.bias = layer.bias
        blocks = layer.weight.detach().unflatten(0, (-1, layer.in_features))
        u, s, vh = torch.linalg.svd(blocks)
        for name, factor in {"u": u[..., -rank:], "s": s[:, None, -rank:], "v": vh.mT[..., -rank:]}.items():
            self.register_buffer(f"first_{name}", factor.contiguous().clone())
        self.u, self.s, self.v = (nn.Parameter(factor.clone()) for factor in (self.first_u, self.first_s, self.first_v))
        self.register_buffer("main", blocks - (self.first_u * self.first_s) @ self.first_v.mT)

    def forward(self, features: Tensor) -> Tensor:
        residual = torch.einsum("...i,bir,bor->...bo", features, self.v, self.u * self.s)
        return F.linear(features, self.main.flatten(0, 1), self.bias) + residual.flatten(-2)

    def compute_orthogonality_loss(self) -> Tensor:
        """Return the mean of ‖UUᵀ − I‖ and ‖VVᵀ − I‖ per block. The frozen singular vectors cancel out of both."""
        factor_pairs = [(self.u, self.first_u), (self.v, self.first_v)]
        differences = [current @ current.mT - initial @ initial.mT for current, initial in factor_pairs]
        return torch.stack([torch.linalg.matrix_norm(difference) for difference in differences]).mean(dim=0)

    def compute_norm_loss(self) -> Tensor:
        """Return the absolute change of each block's squared Frobenius norm since initialisation."""
        residual = (self.u * self.s) @ self.v.mT
        return ((residual * (2 * self.main + residual)).sum(dim=(1, 2)) - self.first_s.square().sum(dim=(1, 2))).abs()
