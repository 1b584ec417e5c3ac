"""Training and prediction jobs that run in this process."""

import io
import tempfile
from contextlib import redirect_stdout, suppress
from pathlib import Path
from unittest import mock

from pytorch_lightning import Callback

import forgery


class MeasurementCompleteError(Exception):
    """The exception that a callback raises to stop training once its measurements are complete."""


def run_job(directory: Path, *overrides: str) -> forgery.Run:
    with redirect_stdout(io.StringIO()):
        return forgery.train(overrides, directory)


def run_with_callback(callback: Callback, *overrides: str) -> None:
    """Run a training job with `callback` replacing the progress logger."""
    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch("forgery.engine.session.ProgressLogger", lambda history: callback),
        suppress(MeasurementCompleteError),
    ):
        run_job(Path(directory), *overrides)


def predict_in_process(run: Path, paths: list[Path], out: Path, overlay_video: bool = False) -> None:
    from forgery.inference.batch import predict_to_directory
    from forgery.inference.writer import PredictionWriter

    detector = forgery.load_detector(run)
    predict_to_directory(
        detector, paths, PredictionWriter(out, overwrite=True), {"frames": 32, "overlay_video": overlay_video}
    )
