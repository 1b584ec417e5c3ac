"""Faces as wandb images, with the predicted and the true map as mask layers."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from forgery.evaluation.maps import THRESHOLD
from forgery.media.images import read_image, write_image
from forgery.reports.run_report import resolve_image_path

# A mask layer holds class indices, so a map is quantised at these values. Both layers share the classes.
MAP_LEVELS = (THRESHOLD, 0.5)
CLASS_LABELS = {0: "unchanged", 1: f"forged: {THRESHOLD} to 0.5", 2: "forged: above 0.5"}


class FaceLayers(NamedTuple):
    face: np.ndarray  # (H, W, 3) uint8
    predicted: np.ndarray | None = None  # this and `true` are (H, W) uint8, where 255 stands for 1
    true: np.ndarray | None = None

    def to_wandb_image(self, caption: str | None = None) -> Any:
        import wandb

        masks = {
            name: {"mask_data": np.digitize(values / 255, MAP_LEVELS, right=True), "class_labels": CLASS_LABELS}
            for name, values in {"predicted": self.predicted, "true": self.true}.items()
            if values is not None
        }
        return wandb.Image(self.face, caption=caption, masks=masks or None, file_type="jpg")


def save_layers(layers: FaceLayers, run_directory: Path, prefix: str) -> dict[str, str]:
    """Write `layers` as PNG files whose relative paths start with `prefix`, and return those paths by layer."""
    paths = {name: f"{prefix}_{name}.png" for name, pixels in layers._asdict().items() if pixels is not None}
    for name, path in paths.items():
        write_image(run_directory / path, getattr(layers, name))
    return paths


def load_layers(paths: dict[str, str], run_directory: Path) -> FaceLayers:
    images = {name: read_image(resolve_image_path(run_directory, path)) for name, path in paths.items()}
    return FaceLayers(images.pop("face"), **{name: image[..., 0] for name, image in images.items()})
