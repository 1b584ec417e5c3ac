"""Image degradations at increasing strength, applied to the crops of both classes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from forgery.components import ComponentConfig, bind_component
from forgery.errors import UserError
from forgery.media.codecs import apply_h264_compression, apply_jpeg_compression


def _downscale_and_upscale(image: np.ndarray, ratio: float, rng: np.random.Generator) -> np.ndarray:
    downscaled = cv2.resize(image, None, fx=ratio, fy=ratio, interpolation=cv2.INTER_AREA)
    return cv2.resize(downscaled, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)


def _add_gaussian_noise(image: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    return (image + rng.normal(0, sigma, image.shape)).clip(0, 255).round().astype(np.uint8)


def _interpolate_images(image: np.ndarray, baseline: np.ndarray, weight: float) -> np.ndarray:
    return cv2.addWeighted(image, weight, baseline, 1 - weight, 0)


def _to_greyscale(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


Degradation = Callable[[np.ndarray, float, np.random.Generator], np.ndarray]
DEGRADATIONS: dict[str, Degradation] = {
    "jpeg_quality": lambda image, quality, _: apply_jpeg_compression(image, round(quality)),
    "h264_quantiser": lambda image, quantiser, _: apply_h264_compression(image, round(quantiser)),
    "blur_sigma": lambda image, sigma, _: cv2.GaussianBlur(image, (0, 0), sigma),
    "noise_sigma": _add_gaussian_noise,
    "downscale_ratio": _downscale_and_upscale,
    "saturation": lambda image, weight, _: _interpolate_images(image, _to_greyscale(image), weight),
    "contrast": lambda image, weight, _: _interpolate_images(image, np.full_like(image, 128), weight),
}
DEFAULT_LEVELS: dict[str, list[float] | ComponentConfig] = {
    "jpeg_quality": [90, 70, 50, 30, 10],
    "h264_quantiser": [23, 30, 35, 40],
    "blur_sigma": [0.5, 1, 2, 3],
    "noise_sigma": [2, 5, 10, 20],
    "downscale_ratio": [0.75, 0.5, 0.25],
}


@dataclass(frozen=True)
class DegradationLevel:
    name: str
    component: ComponentConfig | None  # a user-defined function that replaces the built-in one
    level: float

    def __call__(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        degrade = (
            bind_component(self.component, f"detector.robustness.{self.name}")
            if self.component
            else DEGRADATIONS[self.name]
        )
        return degrade(image, self.level, rng)


def build_degradations(config: bool | dict[str, list[float] | ComponentConfig], size: int) -> list[DegradationLevel]:
    """Build the levels of `config` (`detector.robustness`), and validate each on a crop of `size` before training."""
    degradations = []
    for name, entry in (DEFAULT_LEVELS if config is True else config or {}).items():
        component = dict(entry) if isinstance(entry, dict) else None
        levels: Any = component.pop("levels", None) if component else entry
        if (
            not levels
            or not isinstance(levels, list)
            or not (component.get("_target_") if component else name in DEGRADATIONS)
        ):
            raise UserError(
                f"detector.robustness.{name} must be a list of levels for one of {', '.join(DEGRADATIONS)}, "
                f"or a custom function as {{_target_: MODULE.FUNCTION, levels: [...]}}, got {entry!r}"
            )
        degradations += [DegradationLevel(name, component, level) for level in levels]
    for degradation in degradations:
        _validate_degradation(degradation, np.zeros((size, size, 3), np.uint8))
    return degradations


def _validate_degradation(degradation: DegradationLevel, crop: np.ndarray) -> None:
    description = f"detector.robustness.{degradation.name} at level {degradation.level}"
    try:
        degraded = degradation(crop, np.random.default_rng(0))
    except (cv2.error, ValueError) as error:
        raise UserError(f"{description} fails: {error}") from error
    is_array = isinstance(degraded, np.ndarray)
    if not is_array or (degraded.shape, degraded.dtype) != (crop.shape, crop.dtype):
        received = f"{degraded.dtype} of shape {degraded.shape}" if is_array else type(degraded).__name__
        raise UserError(f"{description} must return a uint8 array of shape {crop.shape}, got {received}")
