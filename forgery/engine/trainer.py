"""Construction of Lightning's Trainer and callbacks from the settings."""

import shutil
from importlib.util import find_spec
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.strategies import DDPStrategy

from forgery.components import bind_component, build_component, get_member_components
from forgery.config.settings import Settings
from forgery.devices import has_bf16
from forgery.engine.loggers import build_loggers
from forgery.environment import CPU_COUNT
from forgery.errors import UserError
from forgery.runs.directory import RunDirectory
from forgery.training.callbacks.checkpoint import AtomicCheckpointIO
from forgery.training.cluster import count_ranks_sharing_cpus, select_cluster_environment
from forgery.training.datamodule import LoaderConfig
from forgery.training.schedule import Schedule

# Generators use manual optimisation, so they apply these Trainer arguments themselves.
AUTOMATIC_OPTIMIZATION_ARGUMENTS = ("accumulate_grad_batches", "gradient_clip_val", "gradient_clip_algorithm")
MIN_STEPS_TO_COMPILE = 10_000
DEFAULT_EVAL_BATCH = 16


def build_schedule(settings: Settings) -> Schedule:
    train = settings.train
    for group in ("optimizer", "scheduler"):  # reject unknown arguments before the data is prepared
        if getattr(settings, group)["_target_"]:
            bind_component(getattr(settings, group), group)
    return Schedule(
        steps=train.steps,
        val_every=train.val_every,
        lr=train.lr,
        optimizer=settings.optimizer,
        scheduler=settings.scheduler,
        seed=settings.seed,
        accumulation_steps=settings.trainer.get("accumulate_grad_batches", 1),
        gradient_clip_value=settings.trainer.get("gradient_clip_val"),
        gradient_clip_algorithm=settings.trainer.get("gradient_clip_algorithm"),
    )


def build_loader_config(settings: Settings, trainer: Trainer) -> LoaderConfig:
    core_count = CPU_COUNT // count_ranks_sharing_cpus(trainer)
    if settings.train.workers != "auto":
        workers = settings.train.workers
    elif trainer.strategy.root_device.type != "cpu":
        workers = min(max(core_count - 1, 1), 16)
    else:
        workers = min(core_count // 2, 8) if core_count > 2 else 0  # on two cores, workers slow the network down
    return LoaderConfig(workers, select_eval_batch(settings, on_gpu=trainer.strategy.root_device.type == "cuda"))


def select_eval_batch(settings: Settings, on_gpu: bool) -> int:
    """Return `train.eval_batch`. Evaluation stores no activations, so four training batches fit where one trained.

    Clips and the generators' samples take megabytes each in every worker's queue, so their batch is not raised.
    """
    if settings.train.eval_batch != "auto":
        return settings.train.eval_batch
    if on_gpu and settings.is_detector and settings.input.frames == 1:
        return max(4 * (settings.detector.real + settings.detector.fake), DEFAULT_EVAL_BATCH)
    return DEFAULT_EVAL_BATCH


def should_compile(settings: Settings, trainer: Trainer) -> bool:
    if settings.strategy.compile != "auto":
        return settings.strategy.compile
    can_compile = trainer.strategy.root_device.type == "cuda" and bool(find_spec("triton") and shutil.which("gcc"))
    is_faster = settings.task.name in ("detector", "vfrn")  # the only measured tasks
    return can_compile and is_faster and settings.train.steps >= MIN_STEPS_TO_COMPILE


def build_trainer(settings: Settings, run_directory: RunDirectory, builtin_callbacks: list[Callback]) -> Trainer:
    schedule = build_schedule(settings)
    callback_configs = get_member_components(settings.callbacks).values() if settings.stage == "train" else []
    callbacks = [build_component(config, "callbacks") for config in callback_configs]
    environment = select_cluster_environment(is_distributed="ddp" in settings.strategy.name)
    options: dict[str, Any] = _build_device_options(settings) | {
        "max_epochs": schedule.epochs,
        "reload_dataloaders_every_n_epochs": 1,
        "use_distributed_sampler": False,
        "num_sanity_val_steps": 0,
        "log_every_n_steps": schedule.logger_interval,
        "callbacks": callbacks + builtin_callbacks,
        "logger": build_loggers(settings, run_directory) or False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "default_root_dir": run_directory.checkpoint_directory,
    }
    options |= bind_component({"_target_": "pytorch_lightning.Trainer", **settings.trainer}, "trainer").keywords
    options.pop("limit_val_batches", None)  # applied to the data: Lightning's first batches would have one class
    options["plugins"] = [AtomicCheckpointIO(), *filter(None, [environment]), *options.get("plugins", [])]
    if not settings.is_detector:
        options = {name: value for name, value in options.items() if name not in AUTOMATIC_OPTIMIZATION_ARGUMENTS}
    return Trainer(**options)


def _build_device_options(settings: Settings) -> dict[str, Any]:
    strategy = settings.strategy
    if strategy.accelerator == "gpu" and not torch.cuda.is_available():
        raise UserError(
            "strategy.accelerator=gpu requires a CUDA device, but none is available. Set strategy=cpu or strategy=auto."
        )
    use_gpu = strategy.accelerator != "cpu" and torch.cuda.is_available()
    fastest_precision = "bf16-mixed" if has_bf16(use_gpu) else "32-true"
    # A generator's step trains one of its networks at a time, and leaves the others unused.
    ddp = DDPStrategy(find_unused_parameters=not settings.is_detector)
    return {
        "accelerator": "cuda" if use_gpu else "cpu",
        "devices": 2 if strategy.devices == "auto" and not use_gpu else strategy.devices,
        "num_nodes": strategy.nodes,
        "strategy": ddp if "ddp" in strategy.name else "auto",
        "precision": fastest_precision if strategy.precision == "auto" else strategy.precision,
        "benchmark": use_gpu and not settings.trainer.get("deterministic"),
    }
