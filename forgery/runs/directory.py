"""The files of a run directory. `metrics.json` is written last, and marks the run as finished."""

import json
import os
import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import yaml

from forgery.errors import UserError
from forgery.formats import FORMAT_VERSION, FrameSampling, validate_format_version
from forgery.runs.config_migrations import migrate_config
from forgery.runs.git import read_git_commit
from forgery.runs.metrics_migrations import migrate_metrics
from forgery.storage.files import lock_directory, write_json, write_text

OUTPUT_FILE_NAMES = (
    "config.yaml",
    "report.html",
    "report_plots",
    "scores.csv",
    "verdicts.csv",
    "features.npy",
    "skipped.csv",
    "audit.json",
    "split.parquet",
    "split.csv",
    "pictures",
)


class RunInfo(NamedTuple):
    """The content of run.json."""

    format: int
    id: str  # also the wandb run ID
    data: str | None  # in a sweep, the fingerprints of the data and the code when the job started
    code: str | None
    slurm_job: str | None
    git_commit: str | None  # of the working directory's repository when the run started


@dataclass(frozen=True)
class RunDirectory:
    path: Path

    @classmethod
    def from_path(cls, path: Path, checkpoint_names: Collection[str] = ("best.ckpt", "last.ckpt")) -> Self:
        """Create an instance from `path`: the directory, or one of `checkpoint_names` in its `checkpoints/`.

        Raise a UserError for any other checkpoint, as the run's config and results do not describe it.
        """
        if path.suffix != ".ckpt" or path.is_dir():
            return cls(path.absolute())
        run_directory = cls(path.absolute().parent.parent)
        checkpoint_paths = [run_directory.checkpoint_directory / name for name in checkpoint_names]
        if not (run_directory.is_started and path.absolute() in checkpoint_paths):
            raise UserError(
                f"Expected a run directory or its checkpoints/{' or '.join(checkpoint_names)}, got {path}. To make a "
                f"run of that checkpoint, test it: python -m forgery.run stage=test checkpoint={path} data=..."
            )
        return run_directory

    @property
    def checkpoint_directory(self) -> Path:
        return self.path / "checkpoints"

    @property
    def split_file(self) -> Path:
        return self.path / "split.parquet"

    @property
    def is_started(self) -> bool:
        return (self.path / "run.json").is_file()

    @property
    def is_finished(self) -> bool:
        return (self.path / "metrics.json").is_file()

    @property
    def finished_at(self) -> float:
        return (self.path / "metrics.json").stat().st_mtime if self.is_finished else 0

    @property
    def info(self) -> RunInfo:
        return RunInfo(*map(self._read_mapping("run.json").get, RunInfo._fields))  # type: ignore[arg-type]

    @property
    def frame_sampling(self) -> FrameSampling:
        """Return how this run selects the frames of its videos."""
        return "index" if self.is_started and self.info.format < 4 else "time"

    def read_config(self) -> dict[str, Any]:
        if not self.is_started:
            raise UserError(f"{self.path} is not a run directory: it has no run.json")
        validate_format_version(self.info.format, self.path)
        if not (self.path / "config.yaml").exists() and (self.path / "calibration.json").exists():
            raise UserError(
                f"{self.path} was written by `calibrate` or `adapt`, and has no test results. Test it with: "
                f"python -m forgery.run stage=test checkpoint={self.path} data=..."
            )
        config = self._read_mapping("config.yaml")
        try:
            return migrate_config(config, self.info.format)
        except (LookupError, TypeError) as error:
            raise UserError(f"{self.path / 'config.yaml'} is damaged: {error!r}") from error

    def read_metrics(self) -> dict[str, Any]:
        config = self.read_config()
        if not self.is_finished:
            raise UserError(f"{self.path} has not finished. Continue it with: python -m forgery.run resume={self.path}")
        return migrate_metrics(self._read_mapping("metrics.json"), config)

    def initialise_run(
        self, config: dict[str, Any], data_fingerprint: str | None = None, code_fingerprint: str | None = None
    ) -> None:
        """Write run.json and config.yaml. Reject a directory with results, but reuse one that a failed start left."""
        if self.is_finished or (self.path / "calibration.json").exists():
            raise UserError(f"{self.path} contains a finished run. Choose another hydra.run.dir.")
        if (self.path / "sweep.json").exists():
            raise UserError(f"{self.path} contains a sweep. Choose another hydra.run.dir.")
        if any(self.checkpoint_directory.glob("*.ckpt")):
            raise UserError(
                f"{self.path} contains an unfinished run. Use resume={self.path}, or another hydra.run.dir."
            )
        if not self.is_started and (
            existing_names := [name for name in OUTPUT_FILE_NAMES if (self.path / name).exists()]
        ):
            raise UserError(
                f"{self.path} contains {existing_names[0]}, which no run wrote. Choose another hydra.run.dir."
            )
        self.split_file.unlink(missing_ok=True)
        info = RunInfo(
            FORMAT_VERSION,
            secrets.token_hex(6),
            data_fingerprint,
            code_fingerprint,
            os.environ.get("SLURM_JOB_ID"),
            read_git_commit(),
        )
        write_json(self.path / "run.json", info._asdict())
        self.write_config(config)

    def write_config(self, config: dict[str, Any]) -> None:
        write_text(self.path / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Lock the directory against other processes, and delete the partial checkpoints of a killed process."""
        with lock_directory(self.path):
            for partial_path in self.checkpoint_directory.glob(".partial-*"):
                partial_path.unlink()
            yield

    def _read_mapping(self, name: str) -> dict[str, Any]:
        parse = json.loads if name.endswith(".json") else yaml.safe_load
        try:
            return dict(parse((self.path / name).read_text(encoding="utf-8")))
        except (ValueError, TypeError, yaml.YAMLError) as error:
            raise UserError(f"{self.path / name} is damaged: {error}") from error
