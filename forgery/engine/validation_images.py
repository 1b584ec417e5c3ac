"""Logging of the same validation faces to wandb at each validation."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.loggers import WandbLogger

from forgery.components import ComponentConfig
from forgery.data.sampling import SampleRequest
from forgery.detection.datamodule import DetectorDataModule
from forgery.detection.module import DetectorModule
from forgery.engine.galleries import compute_face_layers
from forgery.generation.inputs import to_uint8
from forgery.generation.modules import GeneratorModule
from forgery.media.images import write_image
from forgery.reports.dashboard import STEP_KEY, VALIDATION_FACES_KEY, VALIDATION_SAMPLES_KEY
from forgery.training.datamodule import EvalSet

IMAGE_COUNT = 8


class ValidationImageLogger(Callback):
    """A callback that logs a detector's maps or a generator's samples to each wandb logger that has `images` set."""

    def __init__(self, logger_configs: Sequence[ComponentConfig]) -> None:
        self.logger_configs = logger_configs

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking or not trainer.is_global_zero:
            return
        data = trainer.datamodule  # type: ignore[attr-defined]
        for logger, config in zip(trainer.loggers, self.logger_configs, strict=False):
            if not (isinstance(logger, WandbLogger) and config.get("images")):
                continue
            if isinstance(pl_module, DetectorModule):
                _log_faces(logger.experiment, pl_module, data)
            elif isinstance(pl_module, GeneratorModule):
                _log_samples(logger.experiment, pl_module, data.eval_set)


def _log_faces(run: Any, module: DetectorModule, data: DetectorDataModule) -> None:
    faces = data.validation.manifest[["kind", "label", "name"]].sample(frac=1, random_state=0)
    faces = faces.assign(index_in_type=faces.groupby("kind").cumcount()).sort_values(["index_in_type", "label", "kind"])
    samples, requests = data.eval_set
    images = [
        compute_face_layers(module, samples[SampleRequest(*requests[row].tolist())]).to_wandb_image(
            f"{face.kind}: {face['name']}"
        )
        for row, face in faces.head(IMAGE_COUNT).iterrows()
    ]
    run.log({VALIDATION_FACES_KEY: images, STEP_KEY: module.completed_steps})


def _log_samples(run: Any, module: GeneratorModule, eval_set: EvalSet) -> None:
    import wandb

    caption = f"Synthetic. From the left: {', '.join(module.panels.values())}"
    requests = np.random.default_rng(0).permutation(eval_set.requests)[:IMAGE_COUNT].tolist()
    with TemporaryDirectory() as directory:  # wandb copies a file unchanged, so its synthetic marker is kept
        paths = [Path(directory, f"{index}.jpg") for index in range(len(requests))]
        for path, request in zip(paths, requests, strict=True):
            write_image(
                path, to_uint8(module.render_example(eval_set.samples[SampleRequest(*request)])), synthetic=True
            )
        images = [wandb.Image(str(path), caption=caption) for path in paths]
        run.log({VALIDATION_SAMPLES_KEY: images, STEP_KEY: module.completed_steps})
