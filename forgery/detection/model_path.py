"""Resolution of a detector's name to its model file. This module does not import torch."""

from pathlib import Path

from forgery.hub.repositories import download_weights, is_hub_uri

PRETRAINED_PATH = Path(__file__).with_name("pretrained.ckpt")


def resolve_model_path(run: Path) -> Path:
    """Return the model file of `run`. A run directory named "pretrained" takes precedence over the shipped model."""
    if is_hub_uri(run):
        return download_weights(run)
    if run == Path("pretrained") and not (run / "run.json").exists():
        return PRETRAINED_PATH
    return run / "checkpoints" / "best.ckpt" if run.is_dir() else run
