"""Logging of a run's results: metrics to any experiment logger, and ROC curves and galleries to wandb."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import Logger, WandbLogger

from forgery.environment import is_first_rank
from forgery.errors import UserError
from forgery.reports.plots import Curves
from forgery.reports.run_report import get_roc_curves, resolve_image_path
from forgery.reports.tables import Table
from forgery.reports.wandb_images import load_layers
from forgery.storage.files import write_json

# An offline wandb run refers to its tables by absolute path, and so could not be moved. It therefore stores only this
# file of options, and `forgery upload` logs the tables from metrics.json.
DEFERRED_MEDIA_FILE = "wandb/deferred_media.json"
STORAGE_VARIABLES = ("WANDB_DATA_DIR", "WANDB_CACHE_DIR")
STEP_KEY = "trainer/global_step"  # the x-axis of Lightning's wandb logger
VALIDATION_FACES_KEY = "val/faces"
VALIDATION_SAMPLES_KEY = "val/samples"
SWEEP_TABLE_KEY = "table"
# A run's summary has the test metrics that match the first pattern, without counts and most interval bounds.
SUMMARY_KEY_PATTERN = re.compile(r"test/((attribution/|maps/fake/)?[^/]+|by_dataset/[^/]+/(video_)?auc(_low|_high)?)")
DETAIL_NAME_PATTERN = re.compile(r"(video_)?n_.*|(?!auc_).*_(low|high)")


def build_wandb_settings() -> Any:
    """Return wandb settings that disable console capture, git state and machine metadata."""
    import wandb

    # Lightning always passes `anonymous`, for which wandb warns once per process. Trigger that warning silently here.
    with redirect_stderr(io.StringIO()):
        wandb.Settings(anonymous=None)
    return wandb.Settings(silent=True, console="off", disable_git=True, x_disable_meta=True)


@contextmanager
def redirect_wandb_storage(directory: Path) -> Iterator[None]:
    """Make wandb stage and cache table files, which include face images, in `directory` instead of the user's home."""
    import wandb

    previous_values = {name: os.environ[name] for name in STORAGE_VARIABLES if name in os.environ}
    os.environ.update(dict.fromkeys(STORAGE_VARIABLES, str(directory.absolute() / "wandb" / "storage")))
    try:
        yield
    finally:
        for name in STORAGE_VARIABLES:
            del os.environ[name]
        os.environ.update(previous_values)
        wandb.teardown()  # wandb's service process reads the variables only when it starts


@contextmanager
def translate_wandb_errors() -> Iterator[None]:
    import wandb
    from wandb.sdk.lib.service.service_connection import WandbApiFailedError

    try:
        yield
    except (wandb.errors.Error, WandbApiFailedError) as error:
        raise UserError(
            f"The wandb dashboard was not saved: {error}\nCheck `wandb login`, and run `forgery dashboard SWEEP`."
        ) from error


@contextmanager
def open_run(directory: Path, **options: Any) -> Iterator[Any]:
    """Start or resume the wandb run with `options`, and store its files in `directory`."""
    import wandb

    with (
        redirect_wandb_storage(directory),
        wandb.init(dir=directory, resume="allow", settings=build_wandb_settings(), **options) as run,
    ):
        yield run


@contextmanager
def open_loggers(experiment_loggers: Sequence[Logger], run_directory: Path) -> Iterator[None]:
    """Finish the wandb run of `experiment_loggers` on exit. Lightning does not, so the next job would log into it."""
    wandb_logger = next((logger for logger in experiment_loggers if isinstance(logger, WandbLogger)), None)
    if wandb_logger is None or not is_first_rank():
        yield
        return
    import wandb

    with redirect_wandb_storage(run_directory):
        try:
            run = wandb_logger.experiment
        except wandb.errors.Error as error:
            raise UserError(
                f"wandb failed to initialise: {error}\nRun `wandb login`, or use logger=wandb, which logs offline."
            ) from error
        with run:
            yield


def log_results(experiment_logger: Logger, metrics: dict[str, Any], run_directory: Path, log_images: bool) -> None:
    if not isinstance(experiment_logger, WandbLogger):
        test_metrics = flatten_metrics(metrics["test"], "test")
        experiment_logger.log_metrics(test_metrics, max((entry["step"] for entry in metrics["history"]), default=0))
        experiment_logger.finalize("success")
        return
    run = experiment_logger.experiment
    run.summary.update(select_summary(metrics["test"]))
    if run.offline:
        options = {"id": run.id, "project": run.project, "entity": run.entity or None, "images": log_images}
        write_json(run_directory / DEFERRED_MEDIA_FILE, options)
    else:
        log_media(run, metrics, run_directory, log_images)


def log_media(run: Any, metrics: dict[str, Any], run_directory: Path, log_images: bool) -> None:
    """Log the test metrics and ROC curves in `metrics` to the wandb `run`, and its galleries if `log_images` is set."""
    import wandb

    curves_by_dataset = get_roc_curves(metrics["test"])
    media = _build_roc_panels(
        {dataset: {"test": curve} for dataset, curve in curves_by_dataset.items()} if len(curves_by_dataset) > 1 else {}
    )
    media["test_metrics"] = _build_metrics_table(metrics["test"])
    if roc := metrics["test"].get("roc"):
        curve = wandb.Table(["fdr", "tdr"], [list(point) for point in zip(roc["fdr"], roc["tdr"], strict=True)])
        media["roc"] = wandb.plot.line(curve, "fdr", "tdr", title="ROC")
    for gallery in metrics["galleries"] if log_images else []:
        rows = [
            {
                "picture": wandb.Image(str(resolve_image_path(run_directory, image["file"]))),
                **_build_layer_column(image, run_directory),
                **image.get("columns", {}),
                "caption": image["text"],
            }
            for image in gallery["pictures"]
        ]
        if rows:
            media[gallery["name"]] = wandb.Table(list(rows[0]), [list(row.values()) for row in rows])
    run.log(media)


def _build_layer_column(image: dict[str, Any], run_directory: Path) -> dict[str, Any]:
    return {"maps": load_layers(image["layers"], run_directory).to_wandb_image()} if "layers" in image else {}


def _build_metrics_table(test_metrics: dict[str, Any]) -> Any:
    """Return every value in `test_metrics` as one row of a wandb table, with the bounds of its interval."""
    import wandb

    values = flatten_metrics(test_metrics, "test")
    bound_keys = {f"{key}_{bound}" for key in values for bound in ("low", "high")}
    rows = [
        [*key.rpartition("/")[::2], value, values.get(f"{key}_low"), values.get(f"{key}_high")]
        for key, value in values.items()
        if key not in bound_keys
    ]
    return wandb.Table(["subset", "metric", "value", "low", "high"], rows)


def select_summary(test_metrics: dict[str, Any]) -> dict[str, float]:
    """Return the main values in `test_metrics`, under the keys of `flatten_metrics`."""
    return {
        key: value
        for key, value in flatten_metrics(test_metrics, "test").items()
        if SUMMARY_KEY_PATTERN.fullmatch(key) and not DETAIL_NAME_PATTERN.fullmatch(key.rpartition("/")[2])
    }


def flatten_metrics(section: dict[str, Any], prefix: str) -> dict[str, float]:
    """Flatten `section` to keys such as `test/by_dataset/NAME/auc`, with `auc_low` and `auc_high` for an interval."""
    flattened: dict[str, float] = {}
    for name, value in section.items():
        if isinstance(value, dict):
            flattened |= flatten_metrics(value, f"{prefix}/{name}")
        elif isinstance(value, int | float):
            flattened[f"{prefix}/{name}"] = value
        elif name.endswith("_interval") and value:
            stem = f"{prefix}/{name.removesuffix('_interval')}"
            flattened[f"{stem}_low"], flattened[f"{stem}_high"] = value
    return flattened


def log_sweep(run: Any, table: Table, curves: dict[str, Curves]) -> None:
    """Log `table`, and one ROC panel per dataset in `curves`, to the wandb `run`."""
    import wandb

    columns: dict[str, Sequence[Any]] = {
        "row": [str(header["Row"]) for header in table.row_headers],
        "seeds": [0 if header["Seeds"] == "failed" else header["Seeds"] for header in table.row_headers],
    }
    for column in table.non_empty_columns:
        columns[column.name] = column.means
        if any(deviation is not None for deviation in column.deviations):
            columns[f"{column.name} std"] = column.deviations
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    run.log({SWEEP_TABLE_KEY: wandb.Table(list(columns), rows)} | _build_roc_panels(curves))


def _build_roc_panels(curves: dict[str, Curves]) -> dict[str, Any]:
    import wandb

    panels = {}
    for dataset, dataset_curves in curves.items():
        fdr, tdr = ([curve[rate] for curve in dataset_curves.values()] for rate in ("fdr", "tdr"))
        panels[f"roc/{dataset}"] = wandb.plot.line_series(
            fdr, tdr, list(dataset_curves), f"ROC: {dataset}", "False detection rate"
        )
    return panels
