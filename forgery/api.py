"""The Python API. Each function imports its implementation lazily, so that `import forgery` does not import torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from forgery.console import log_to_console
from forgery.environment import set_library_environment

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from forgery.engine.scored_faces import ScoredFaces
    from forgery.generation.inference.generators import Generators
    from forgery.inference.detector import Detector


@set_library_environment()
def load_detector(
    run: "str | Path | Run" = "pretrained",
    device: str = "auto",
    trust: str | Sequence[str] = (),
    fast: bool = False,
) -> "Detector":
    """Load `run`: a run directory, a checkpoint, an exported .onnx file, or "pretrained" for the shipped detector.

    `trust` names the external modules that it may import. With `fast`, it computes in bfloat16 instead of float32.
    `device` may list several devices, as in "cuda:0,cuda:1".
    """
    from forgery.inference.detector import Detector
    from forgery.inference.loading import load_scorer

    trusted_modules = [trust] if isinstance(trust, str) else trust
    scorer, *replicas = (load_scorer(Path(run), name.strip(), trusted_modules, fast) for name in str(device).split(","))
    return Detector(scorer, replicas=replicas)


@set_library_environment()
def load_generators(directory: str | Path, device: str = "auto") -> "Generators":
    """Load the generators from `directory`, the output of `make generators`."""
    from forgery.generation.inference.generators import Generators

    return Generators(Path(directory), str(device))


@set_library_environment()
@log_to_console()
def train(overrides: Sequence[str] = (), out: str | Path | None = None, config_dir: str | Path | None = None) -> "Run":
    """Run `python -m forgery.run OVERRIDES hydra.run.dir=OUT --config-dir CONFIG_DIR` in this process."""
    import time

    from forgery.config.compose import compose_config
    from forgery.engine.job import run_job
    from forgery.errors import UserError

    if isinstance(overrides, str):
        raise UserError(f"overrides={overrides!r} must be a list, such as ['+experiment=demo', 'seed=1'].")
    config = compose_config(overrides, Path(config_dir) if config_dir else None)
    output_directory = Path(out or time.strftime("runs/%Y-%m-%d_%H-%M-%S")).absolute()
    return Run(run_job(config, output_directory, overrides).path)


@dataclass(frozen=True)
class Run:
    """A run directory, which implements `os.PathLike`."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def metrics(self) -> dict[str, Any]:
        """Return the content of metrics.json."""
        from forgery.runs.directory import RunDirectory

        return RunDirectory(Path(self.path)).read_metrics()

    @property
    def objective(self) -> float | None:
        """Return the value that a search maximises: the selected checkpoint's validation AUC or negated loss."""
        from forgery.engine.job import read_objective
        from forgery.runs.directory import RunDirectory

        return read_objective(RunDirectory(Path(self.path)))

    @property
    def features(self) -> "np.ndarray | None":
        """Return the feature matrix, with one row per row of `scores`, or None if the model returns no features."""
        import numpy as np

        return np.load(path) if (path := Path(self.path, "features.npy")).is_file() else None

    @property
    def scores(self) -> "pd.DataFrame":
        """Return the content of scores.csv, with one row per test face."""
        from forgery.storage.tables import read_scores

        return read_scores(Path(self.path, "scores.csv"))

    def faces(self, trust: Sequence[str] = ()) -> "ScoredFaces":
        """Return the crop and the mask (or None) for each row of `scores`. This requires the run's dataset."""
        from forgery.engine.scored_faces import ScoredFaces
        from forgery.runs.directory import RunDirectory

        return ScoredFaces(RunDirectory(Path(self.path)), trust)
