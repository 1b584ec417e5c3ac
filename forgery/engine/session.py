"""The trainer and experiment loggers of one job, and the publishing of its results."""

import logging
import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pytorch_lightning.callbacks import StochasticWeightAveraging
from pytorch_lightning.utilities.exceptions import SIGTERMException

from forgery.config.settings import Settings
from forgery.engine.trainer import build_loader_config, build_schedule, build_trainer, should_compile
from forgery.engine.validation_images import ValidationImageLogger
from forgery.environment import is_first_rank
from forgery.formats import FORMAT_VERSION
from forgery.reports import dashboard
from forgery.reports.run_report import format_headline, write_run_report
from forgery.reports.throughput import describe_throughput
from forgery.result_warnings import ResultWarning, get_warning_texts
from forgery.runs.directory import RunDirectory
from forgery.storage.files import write_json
from forgery.training.callbacks.checkpoint import BestAndLastCheckpoint
from forgery.training.callbacks.history import MetricHistory
from forgery.training.callbacks.progress import ProgressLogger
from forgery.training.callbacks.throughput import ThroughputMonitor
from forgery.training.datamodule import EvalDataModule, EvalSet, TrainDataModule, TrainSet
from forgery.training.module import Results, TrainingModule

logger = logging.getLogger(__name__)


class Session:
    def __init__(self, settings: Settings, run_directory: RunDirectory) -> None:
        self.settings = settings
        self.run_directory = run_directory
        self.history = MetricHistory()
        self.throughput = ThroughputMonitor()
        self.checkpoints = BestAndLastCheckpoint(run_directory.checkpoint_directory)
        image_logger = ValidationImageLogger(settings.logger_configs)
        callbacks = [self.history, self.throughput, ProgressLogger(self.history), image_logger, self.checkpoints]
        self.trainer = build_trainer(settings, run_directory, callbacks)
        self.loader_config = build_loader_config(settings, self.trainer)
        self.is_compiled = should_compile(settings, self.trainer)
        self.validation: dict[str, float] = {}  # the validation metrics of the best checkpoint

    def convert_epochs_to_steps(self, data: TrainDataModule, face_count: int) -> Settings:
        """Return the settings with `train.steps` set to `train.epochs` passes over `face_count` training faces.

        The steps are stored in config.yaml, so that a run which resumes on other devices keeps its schedule.
        """
        settings, trainer = self.settings, self.trainer
        if not settings.train.epochs or (self.run_directory.checkpoint_directory / "last.ckpt").exists():
            return settings
        faces_per_batch = sum(not request.pseudo_fake for request in data.train_set.batch_sampler(0))
        faces_per_step = faces_per_batch * trainer.world_size * build_schedule(settings).accumulation_steps
        steps = math.ceil(settings.train.epochs * face_count / faces_per_step)
        train = settings.train.model_copy(update={"steps": steps})
        self.settings = settings = settings.model_copy(update={"train": train})
        schedule = build_schedule(settings)
        trainer.fit_loop.max_epochs = schedule.epochs
        trainer.log_every_n_steps = settings.trainer.get("log_every_n_steps", schedule.logger_interval)  # type: ignore[attr-defined]
        self.is_compiled = should_compile(settings, trainer)
        logger.info("Training for %s over %d faces.", train.describe_length(), face_count)
        if is_first_rank():
            stored_config = self.run_directory.read_config()
            self.run_directory.write_config(stored_config | {"train": stored_config["train"] | {"steps": steps}})
            for experiment_logger in trainer.loggers:
                experiment_logger.log_hyperparams({"train": train.model_dump()})
        return settings

    def fit_module(self, module: TrainingModule, data: TrainDataModule) -> None:
        """Train `module`, resuming from last.ckpt if it exists, and then load best.ckpt into it."""
        last_checkpoint = self.run_directory.checkpoint_directory / "last.ckpt"
        metadata = module.metadata
        if self.settings.debug and (batch_count := self.settings.debug.repeated_batches):
            samples, batch_sampler = data.train_set
            data.train_set = TrainSet(samples, lambda index: batch_sampler(index % batch_count))
        if last_checkpoint.exists():
            logger.info("Continuing from step %d.", metadata.load_checkpoint(last_checkpoint, metadata.task)[0].step)
        elif self.settings.init_from:  # log the parent's validation metrics at step 0
            self.trainer.validate(module, datamodule=data, verbose=False)
        self.trainer.fit(
            module, datamodule=data, ckpt_path=last_checkpoint if last_checkpoint.exists() else None, weights_only=True
        )
        if any(isinstance(callback, StochasticWeightAveraging) for callback in self.trainer.callbacks):  # type: ignore[attr-defined]
            # This callback copies the averaged weights into the module only after the last validation.
            self.trainer.validate(module, datamodule=data, verbose=False)
            self.checkpoints.save_if_best(self.trainer, module)
        run_path = Path(self.trainer.strategy.broadcast(str(self.run_directory.path)))
        module.metadata, weights = metadata.load_checkpoint(run_path, metadata.task)
        module.load_state_dict(weights)
        self.validation = self.history.get_validation_metrics(module.metadata.step)

    def evaluate_module(self, module: TrainingModule, eval_set: EvalSet) -> Results:
        self.trainer.test(module, datamodule=EvalDataModule(eval_set, self.loader_config), verbose=False)
        return module.results

    def publish_results(self, results: dict[str, Any], notes: list[str], warnings: list[ResultWarning]) -> None:
        metrics: dict[str, Any] = {
            "format": FORMAT_VERSION,
            "task": self.settings.task.name,
            "history": self.history.entries,
            **results,
            "notes": [*notes, *get_warning_texts(warnings)],
            "caveats": [warning._asdict() for warning in warnings],
            "val": self.validation,
        }
        if throughput := self.throughput.summarise_run():
            metrics["throughput"] = throughput | {"workers": self.loader_config.workers}
            logger.info(describe_throughput(metrics["throughput"]))
        write_run_report(metrics, self.run_directory.path)
        for experiment_logger, config in zip(self.trainer.loggers, self.settings.logger_configs, strict=True):
            dashboard.log_results(experiment_logger, metrics, self.run_directory.path, config.get("images", False))
        write_json(self.run_directory.path / "metrics.json", metrics)
        if self.settings.debug:  # its metrics mean nothing, and its report is about to be deleted
            return
        for line in format_headline(metrics):
            logger.info(line)
        logger.info("Report: %s", self.run_directory.path / "report.html")


@contextmanager
def open_session(settings: Settings, run_directory: RunDirectory) -> Iterator[Session]:
    session = Session(settings, run_directory)
    with dashboard.open_loggers(session.trainer.loggers, run_directory.path):
        try:
            yield session
        except SIGTERMException:  # Lightning would exit with 0
            raise SystemExit(128 + signal.SIGTERM) from None
