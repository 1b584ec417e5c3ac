"""Dispatch of validated settings to the job for their task and stage."""

import logging
import warnings

from forgery.config.sections import SynthesisTask
from forgery.config.settings import Settings
from forgery.engine import detector, generator
from forgery.engine.datasets import prepare_training_data, run_audit
from forgery.engine.listings import Listings
from forgery.environment import is_first_rank
from forgery.reports.run_report import write_audit_report
from forgery.result_warnings import get_warning_texts
from forgery.runs.directory import RunDirectory
from forgery.storage.files import write_json

logger = logging.getLogger(__name__)


def dispatch_job(settings: Settings, run_directory: RunDirectory) -> None:
    _suppress_library_messages()
    listings = Listings(settings)
    if settings.stage in ("prepare", "audit"):
        _inspect_data(settings, listings, run_directory)
    elif isinstance(settings.task, SynthesisTask):
        generator.run_synthesis_trials(settings, listings, run_directory)
    elif settings.stage == "train":
        train = detector.train_detector if settings.is_detector else generator.train_generator
        train(settings, listings, run_directory)
    else:
        test = detector.test_detector if settings.is_detector else generator.test_generator
        test(settings, listings, run_directory)


def _inspect_data(settings: Settings, listings: Listings, run_directory: RunDirectory) -> None:
    if not is_first_rank():
        return
    data = prepare_training_data(settings, listings, run_directory)
    logger.info(data.manifest.groupby(["dataset", "split", "kind"], observed=True).size().to_string())
    if settings.stage == "prepare" and settings.task.name in ("vfrn", "abm", "blender"):
        generator.prepare_reconstructions(settings, data)
    if settings.stage == "audit":
        audit = run_audit(data)
        write_json(run_directory.path / "audit.json", audit)
        write_audit_report(audit, get_warning_texts(data.caveats), data.notes, run_directory.path / "report.html")
        logger.info("Audit warnings: %d. Report: %s", len(audit["warnings"]), run_directory.path / "report.html")


def _suppress_library_messages() -> None:
    """Suppress Lightning's info messages, and its warnings about configurations that are intentional here."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.getLogger("pytorch_lightning.profilers").setLevel(logging.INFO)  # profilers log their report at this level
    for pattern in [
        "does not have many workers",
        "module\\(s\\) in eval mode",
        "LeafSpec\\)` is deprecated",  # pytorch_lightning 2.6.6 makes this call itself, in utilities/_pytree.py
        "across ranks is zero",  # a run resumed after its last step
        "smaller than the logging",
        "before `optimizer.step\\(\\)`",  # the discriminator's optimiser first steps in VFRN's second stage
    ]:
        warnings.filterwarnings("ignore", f".*{pattern}", module="pytorch_lightning|torch|copyreg|forgery")
