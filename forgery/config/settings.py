"""The whole config, and the rules that span its sections.

It does not import torch, so an invalid config is rejected immediately.
"""

import math
from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, ValidationError, model_validator

from forgery.components import ComponentConfig
from forgery.config.sections import (
    AbmTask,
    AttributionOptions,
    BackboneSettings,
    BlenderTask,
    Budget,
    ConfigSection,
    Count,
    Crop,
    Debug,
    DetectorOptions,
    DetectorTask,
    GeneratorOptions,
    Input,
    Landmarks,
    Placement,
    SelfBlend,
    Split,
    Strategy,
    Supervision,
    SupervisionMode,
    SweepJobInfo,
    SynthesisTask,
    Train,
    Trials,
    VfrnTask,
)
from forgery.errors import UserError
from forgery.protocols import Protocol

FACES_PER_LIMIT_BATCH = 16  # not train.eval_batch, whose default depends on the device
# Rejected arguments of Lightning's Trainer, with advice. Schedules and resuming rely on the step count.
RESERVED_TRAINER_ARGUMENTS = {
    **dict.fromkeys(["max_steps", "max_epochs", "limit_train_batches"], "Use train.steps or train.epochs."),
    **dict.fromkeys(["fast_dev_run", "barebones"], "Use debug=fast_dev_run."),
    "overfit_batches": "Use debug=overfit.",
    **dict.fromkeys(["val_check_interval", "check_val_every_n_epoch"], "Use train.val_every."),
    **dict.fromkeys(
        ["reload_dataloaders_every_n_epochs", "use_distributed_sampler"], "Batches are computed from the step."
    ),
    **dict.fromkeys(["callbacks", "logger"], "Use the config group of that name."),
    **dict.fromkeys(
        ["limit_test_batches", "enable_checkpointing"], "Every run evaluates its checkpoint on the whole test split."
    ),
}


class Settings(ConfigSection):
    task: Annotated[DetectorTask | VfrnTask | AbmTask | BlenderTask | SynthesisTask, Field(discriminator="name")]
    stage: Literal["prepare", "audit", "train", "test"]
    seed: Count
    checkpoint: str | None
    init_from: str | None
    resume: str | None
    trust: list[str]
    # The keys of a component are validated against its target's signature when it is built.
    data: ComponentConfig
    more: dict[str, ComponentConfig]
    test: dict[str, ComponentConfig]
    frames: PositiveInt | None
    protocol: Protocol
    split: Split
    landmarks: Landmarks
    input: Input
    crop: Crop
    model: ComponentConfig
    backbone: BackboneSettings
    attention: ComponentConfig
    placement: Placement
    supervision: Supervision
    map_loss: ComponentConfig
    augment: ComponentConfig
    pseudo_fakes: ComponentConfig
    detector: DetectorOptions
    attribution: AttributionOptions | None = None
    metrics: ComponentConfig = {}
    self_blend: SelfBlend
    generator: GeneratorOptions
    trials: Trials
    budget: Budget
    train: Train
    optimizer: ComponentConfig
    scheduler: ComponentConfig
    callbacks: ComponentConfig
    trainer: dict[str, Any]
    strategy: Strategy
    logger: ComponentConfig
    debug: Debug | None = None
    sweep: SweepJobInfo | None
    jobs: PositiveInt | Literal["auto"]
    changed_code: Literal["ask", "keep", "redo"]

    @property
    def is_detector(self) -> bool:
        """Return whether the task classifies faces. An attribution model is a detector with more classes."""
        return isinstance(self.task, DetectorTask)

    @property
    def is_attribution(self) -> bool:
        return self.task.name == "attribution"

    @property
    def logger_configs(self) -> list[ComponentConfig]:
        """Return the enabled loggers: the one defined by the keys of `logger`, then those nested under their names."""
        return [
            config for config in self._split_logger() if config.get("_target_") and config.get("mode") != "disabled"
        ]

    @property
    def wandb_config(self) -> ComponentConfig | None:
        return next((config for config in self.logger_configs if "mode" in config), None)

    def _split_logger(self) -> list[ComponentConfig]:
        nested = {
            key: value for key, value in self.logger.items() if isinstance(value, dict) and value.get("name") == key
        }
        top_level = {key: value for key, value in self.logger.items() if key not in nested}
        return [top_level, *nested.values()] if top_level or not nested else list(nested.values())

    def limit_val_face_count(self, face_count: int) -> int:
        """Return how many of `face_count` faces `trainer.limit_val_batches`, a fraction or a batch count, allows."""
        limit = self.trainer.get("limit_val_batches", 1.0)
        return (
            min(face_count, limit * FACES_PER_LIMIT_BATCH) if isinstance(limit, int) else math.ceil(limit * face_count)
        )

    @property
    def map_supervision(self) -> SupervisionMode:
        if self.supervision.name == "auto":
            return "none" if self._has_no_map else "supervised"
        return self.supervision.name

    @property
    def _has_no_map(self) -> bool:
        """Return whether the config rules out a map.

        An external model without an `attention` key may still return one.
        """
        return not self.attention.get("_target_") if "attention" in self.model else self.is_built_in_model

    @property
    def is_built_in_model(self) -> bool:
        return str(self.model.get("_target_")).startswith("forgery.")

    @model_validator(mode="after")
    def validate_combination(self) -> Self:
        if message := next(chain(self._iter_model_errors(), self._iter_job_errors()), None):
            raise ValueError(message)
        return self

    def _iter_model_errors(self) -> Iterator[str]:
        for group in ("model", "attention", "map_loss", "augment", "optimizer", "scheduler"):
            if not {"name", "_target_"} <= getattr(self, group).keys():
                yield f"a file of the group {group} needs a `name` and a `_target_`"
        for config in self._split_logger():
            if not {"name", "_target_"} <= config.keys():
                yield (
                    f"a logger needs a `name` and a `_target_`, got the keys {list(config)}. "
                    "Set the options of csv and tensorboard as logger.csv.KEY and logger.tensorboard.KEY"
                )
        if self._has_no_map and self.map_supervision != "none":
            yield (
                f"supervision={self.supervision.name}, but the model has no map to supervise. "
                "Choose supervision=none, or a model with attention=regression"
            )
        if self._has_no_map and self.detector.score == "map":
            yield "detector.score=map, but the model has no map to score with. Choose detector.score=softmax"
        backbone, placement = self.backbone, self.placement
        uses_placement = self.is_detector and "placement" in self.model and not self._has_no_map
        if uses_placement and not placement.module and placement.name not in backbone.points:
            choices = f"{', '.join(sorted(backbone.points))}, or +placement.module=SUBMODULE"
            yield f"backbone={backbone.name} has no placement {placement.name}. Choices: {choices}"
        if backbone.model == "custom" and backbone.weights != "random":
            yield f"backbone=custom has no pretrained weights: expected backbone.weights=random, got {backbone.weights}"
        if self.landmarks.name == "none" and (self.self_blend.share > 0 or not self.is_detector):
            yield (
                "landmarks=none, but self-blends and generators need landmarks. "
                "Choose landmarks=tddfa, or self_blend.share=0"
            )
        if self.landmarks.name == "none" and (self.input.extras or self.crop.template):
            yield "landmarks=none, but input.extras and crop.template need landmarks. Choose landmarks=tddfa"
        if self.input.name == "frame" and self.input.frames > 1:
            yield f"input.frames={self.input.frames} needs input=clip, got input=frame"
        if not self.is_detector and (self.input.frames > 1 or self.input.extras or self.crop.template):
            yield f"input.frames, input.extras and crop.template need task=detector, got task={self.task.name}"
        if self.is_detector and self.is_built_in_model and self.input.extras:
            yield f"model={self.model['name']} reads no input.extras, got {self.input.extras}"
        if self.is_detector and self.is_built_in_model and self.input.frames > 1 and "frames" not in self.model:
            yield (
                f"model={self.model['name']} takes one frame, got input.frames={self.input.frames}. "
                "For clips, choose +method=temporal or +method=tall"
            )
        if not self.is_detector and self.protocol == "deepfakebench":
            yield f"protocol=deepfakebench needs task=detector, got task={self.task.name}"
        if self.generator.corrects_warp and not self.generator.warp:
            yield "generator.corrects_warp=true needs generator.warp=true, got false"
        if not self.is_detector and self.crop.size % 16:
            yield f"crop.size must be a multiple of 16 for task={self.task.name}, got {self.crop.size}"

    def _iter_job_errors(self) -> Iterator[str]:
        is_synthesis = isinstance(self.task, SynthesisTask)
        is_external_model = self.is_detector and not self.is_built_in_model
        if self.stage == "test" and not (self.checkpoint or is_synthesis or is_external_model):
            yield "stage=test needs checkpoint=RUN, or an external model that loads its weights"
        if self.checkpoint and self.stage != "test":
            yield (
                f"checkpoint= needs stage=test, got stage={self.stage}. "
                "Continue a run with resume=RUN, or fine-tune it with init_from=RUN"
            )
        if self.init_from and (self.stage == "test" or is_synthesis):
            yield (
                f"init_from= needs a job that trains, got task={self.task.name} stage={self.stage}. "
                "To test a run, use stage=test checkpoint=RUN"
            )
        if self.is_attribution and self.self_blend.share > 0:
            yield f"task=attribution needs self_blend.share=0, got {self.self_blend.share}. Its classes are the data's"
        if self.is_attribution and self.stage == "test" and not self.checkpoint:
            yield "task=attribution stage=test needs checkpoint=RUN, which stores the names of the classes"
        if self.metrics and not self.is_detector:
            yield f"`metrics` needs task=detector or task=attribution, got task={self.task.name}"
        for name, config in {} if "_target_" in self.metrics else self.metrics.items():
            if not isinstance(config, dict) or "_target_" not in config:
                yield f"metrics.{name} needs a `_target_`. For a built-in one, use +metrics@metrics.{name}=OPTION"
        if self.split.val + self.split.test >= 1:
            yield f"split.val + split.test must be less than 1, got {self.split.val} + {self.split.test}"
        if (self.strategy.devices != 1 or self.strategy.nodes > 1) and "ddp" not in self.strategy.name:
            yield f"multiple devices need strategy=ddp or strategy=ddp_multinode, got strategy={self.strategy.name}"
        supports_sam = self.is_detector and self.trainer.get("accumulate_grad_batches", 1) == 1
        if self.optimizer.get("name") == "sam" and not supports_sam:
            yield (
                "optimizer=sam runs each batch twice, so it needs task=detector and no gradient accumulation, "
                f"got task={self.task.name} and trainer={self.trainer}"
            )
        limit = self.trainer.get("limit_val_batches", 1.0)
        if not ((type(limit) is int and limit > 0) or (type(limit) is float and 0 < limit <= 1)):
            yield (
                f"trainer.limit_val_batches must be a positive integer or a fraction in (0, 1], got {limit}. "
                "Validation selects the checkpoint, so it cannot be disabled"
            )
        if self.debug and self.sweep:
            yield f"debug={self.debug.name} runs one job, and cannot be part of a sweep"
        for key in self.trainer.keys() & RESERVED_TRAINER_ARGUMENTS.keys():
            yield f"trainer.{key} cannot be set. {RESERVED_TRAINER_ARGUMENTS[key]}"


def parse_settings(config: Any) -> Settings:
    try:
        return Settings.model_validate(config)
    except ValidationError as error:
        raise UserError(format_validation_error(error)) from error


def format_validation_error(error: ValidationError, prefix: tuple[str, ...] = ()) -> str:
    lines = []
    for detail in error.errors():
        key = ".".join(map(str, (*prefix, *detail["loc"])))
        message = detail["msg"].removeprefix("Value error, ")
        received = "" if isinstance(detail["input"], dict | tuple) else f"={detail['input']}"
        lines.append(f"{key}{received}: {message}" if key else message)
    return "\n".join(lines)
