"""The train and test jobs of a generator, and the evaluation of the complete synthesis pipeline."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from forgery.checkpoints.metadata import Provenance, translate_load_errors
from forgery.config.sections import SynthesisTask
from forgery.config.settings import Settings
from forgery.data.cache.prepare import CropDataset
from forgery.data.dataset import build_evaluation_requests
from forgery.data.sampling import SampleRequest
from forgery.data.splits.training_fingerprints import TrainingFingerprints
from forgery.engine.datasets import (
    build_crop_config,
    build_fingerprint_fields,
    prepare_test_data,
    prepare_training_data,
)
from forgery.engine.listings import Listings
from forgery.engine.session import Session, open_session
from forgery.engine.trainer import build_schedule
from forgery.environment import is_first_rank
from forgery.errors import UserError
from forgery.evaluation.metrics import compute_mean_metrics, mark_metric_missing
from forgery.faces.reconstruct import Reconstructor
from forgery.generation.datamodule import GeneratorDataModule, build_pair_dataset, select_usable_faces
from forgery.generation.evaluation.likeness import LikenessEstimator
from forgery.generation.evaluation.metrics import summarise_trials
from forgery.generation.evaluation.trials import run_trials
from forgery.generation.face_cache import FaceCache
from forgery.generation.inference.pipeline import Pipeline
from forgery.generation.inputs import to_uint8
from forgery.generation.losses import PerceptualLoss
from forgery.generation.metadata import GeneratorMetadata, PostprocessConfig
from forgery.generation.modules import MODULES, GeneratorModule, VfrnModule
from forgery.generation.pairs import IdentityIndex
from forgery.media.images import write_image
from forgery.media.video import sample_evenly
from forgery.runs.directory import RunDirectory
from forgery.storage.tables import write_csv
from forgery.training.datamodule import EvalSet

logger = logging.getLogger(__name__)

EXAMPLE_COUNT = 12


def train_generator(settings: Settings, listings: Listings, run_directory: RunDirectory) -> None:
    options, task = settings.generator, settings.task.name
    reconstructor = Reconstructor(options.face_model, build_crop_config(settings).has_precise_openings)
    perceptual_loss = PerceptualLoss(options.perceptual_weights, options.perceptual_layers)
    parent, weights = (
        GeneratorMetadata.load_checkpoint(Path(settings.init_from), task) if settings.init_from else (None, {})
    )
    with open_session(settings, run_directory) as session:
        crops = prepare_training_data(settings, listings, run_directory, parent)
        crops = select_usable_faces(crops, reconstructor, task, getattr(settings.task, "max_yaw", None))
        metadata = _build_metadata(settings, crops, parent)
        data = GeneratorDataModule(crops, metadata, reconstructor, options.batch, settings.seed, session.loader_config)
        # The requests are limited instead of the split, from which each sample also draws its source frame.
        val_samples, val_requests = data.eval_set
        val_rows = sample_evenly(len(val_requests), settings.limit_val_face_count(len(val_requests)))
        data.eval_set = EvalSet(val_samples, val_requests[val_rows])
        settings = session.convert_epochs_to_steps(data, int((crops.manifest.split == "train").sum()))
        metadata = _build_metadata(settings, crops, parent)  # again, because its description states the steps
        torch.manual_seed(settings.seed)
        module = MODULES[task](metadata, build_schedule(settings), perceptual_loss, session.is_compiled)
        if parent:
            module.load_state_dict(weights)
        likeness_fields = _attach_likeness_estimator(module, reconstructor)
        session.fit_module(module, data)
        _evaluate_and_publish(session, module, data.testing, reconstructor, likeness_fields)


def _attach_likeness_estimator(module: GeneratorModule, reconstructor: Reconstructor) -> dict[str, Any]:
    """Enable a VFRN's identity metrics. Return the summary fields that name the embedder, or say why it is missing."""
    if not isinstance(module, VfrnModule):
        return {}
    try:
        module.likeness_estimator = LikenessEstimator(reconstructor)
    except UserError as error:
        logger.warning("CSIM and the pose and expression errors are not computed. %s", error)
        return mark_metric_missing("csim", str(error))
    return {"csim_network": "mobilefacenet"}


def prepare_reconstructions(settings: Settings, data: CropDataset) -> None:
    FaceCache(data, Reconstructor(settings.generator.face_model, build_crop_config(settings).has_precise_openings))


def _build_metadata(settings: Settings, data: CropDataset, parent: GeneratorMetadata | None) -> GeneratorMetadata:
    options, task = settings.generator, settings.task.name
    train_manifest = data.select_split("train").manifest
    network = settings.task.model_dump(exclude={"name"}) | {"width": options.width}
    coarse_fraction, max_yaw = network.pop("coarse_share", 0), network.pop("max_yaw", None)
    if task == "vfrn":
        network |= {"size": settings.crop.size, "corrects_warp": options.corrects_warp}
    if task != "abm":
        network["warp"] = options.warp
    trained_on = f"{', '.join(train_manifest.dataset.unique())} ({IdentityIndex(train_manifest).count} people)"
    description = Provenance(
        model=", ".join(f"{name}={value}" for name, value in network.items()),
        method="with the mesh warp, which is not in the paper" if network.get("warp") else "without the mesh warp",
        started_from=f"the run {Path(settings.init_from).name}" if settings.init_from else "",
        budget=f"{settings.budget.name}: {settings.train.describe_length()} at {settings.crop.size} px",
        trained_on=f"{trained_on}; before that, {parent.about.trained_on}" if parent else trained_on,
    )
    return GeneratorMetadata(
        task=task,
        network=network,
        face_model=options.face_model,
        coarse_share=coarse_fraction,
        max_yaw=max_yaw,
        finishing=PostprocessConfig(
            source_shape=options.source_shape,
            source_texture=options.source_texture,
            real_openings=options.real_openings and build_crop_config(settings).has_precise_openings,
        ),
        crop=build_crop_config(settings),
        about=description,
        **build_fingerprint_fields(data, parent),
    )


def test_generator(settings: Settings, listings: Listings, run_directory: RunDirectory) -> None:
    metadata, weights = GeneratorMetadata.load_checkpoint(run := Path(settings.checkpoint or ""), settings.task.name)
    with translate_load_errors(run):
        module = MODULES[metadata.task](metadata, build_schedule(settings), PerceptualLoss("random", 0))
        module.load_state_dict(weights)
    with open_session(settings, run_directory) as session:
        data = prepare_test_data(
            settings, listings, run_directory, metadata.crop, TrainingFingerprints.from_metadata(metadata)
        )
        reconstructor = metadata.build_reconstructor()
        data = select_usable_faces(data, reconstructor, metadata.task, metadata.max_yaw)
        likeness_fields = _attach_likeness_estimator(module, reconstructor)
        _evaluate_and_publish(session, module, data, reconstructor, likeness_fields)


def _evaluate_and_publish(
    session: Session,
    module: GeneratorModule,
    data: CropDataset,
    reconstructor: Reconstructor,
    summary_fields: dict[str, Any],
) -> None:
    pairs = build_pair_dataset(module.metadata, data, reconstructor)
    requests = build_evaluation_requests(data.manifest)
    results = session.evaluate_module(module, EvalSet(pairs, requests))
    if not session.trainer.is_global_zero:
        return
    results = module.reduce_results(results)
    scores = data.manifest[["dataset", "name", "frame", "person"]].assign(**results)
    write_csv(session.run_directory.path / "scores.csv", scores)
    example_requests = np.random.default_rng(0).permutation(requests)[:EXAMPLE_COUNT].tolist()
    example_images = (to_uint8(module.render_example(pairs[SampleRequest(*request)])) for request in example_requests)
    summary = {"n_faces": len(requests), "n_people": pairs.identity_index.count} | compute_mean_metrics(
        results, pairs.identity_index.identities
    )
    _publish_with_gallery(
        session,
        summary | summary_fields,
        module.metadata.about.to_display_dict(),
        data,
        example_images,
        module.panels.values(),
    )


def run_synthesis_trials(settings: Settings, listings: Listings, run_directory: RunDirectory) -> None:
    """Run `task=swap` or `task=reenact`: evaluate trained generators on identities that none was trained on."""
    task = settings.task
    assert isinstance(task, SynthesisTask)
    if not is_first_rank():
        return
    with open_session(settings, run_directory) as session:
        pipeline = Pipeline(Path(task.generators), task.abm, session.trainer.strategy.root_device.type)
        used_tasks = (
            ["vfrn", "blender"] if task.name == "reenact" else ["vfrn", "abm"] if task.blend == "abm" else ["vfrn"]
        )
        data = prepare_test_data(
            settings,
            listings,
            run_directory,
            pipeline.crop_config,
            TrainingFingerprints.from_metadata(*pipeline.load_metadata(*used_tasks)),
        )
        trials = run_trials(pipeline, data, task.name, task.blend, settings.trials.pairs, settings.seed)
        scores = pd.DataFrame([trial.metrics for trial in trials]).assign(
            source_person=[trial.source_identity for trial in trials]
        )
        write_csv(run_directory.path / "scores.csv", scores)
        summary = summarise_trials(pipeline, trials, settings.trials.fid, settings.trials.csim)
        example_images = (
            np.hstack([panel.image for panel in (trial.source, trial.target, trial.result, *trial.edits.values())])
            for trial in trials[:EXAMPLE_COUNT]
        )
        description = pipeline.metadata_by_task["vfrn"].about.to_display_dict() | (
            {"blending": task.blend} if task.name == "swap" else {}
        )
        _publish_with_gallery(
            session, summary, description, data, example_images, ["source", "target", "result", *trials[0].edits]
        )


def _publish_with_gallery(
    session: Session,
    summary: dict[str, Any],
    description: dict[str, str],
    data: CropDataset,
    example_images: Iterable[np.ndarray],
    panel_names: Iterable[str],
) -> None:
    gallery_entries = []
    for index, image in enumerate(example_images):
        gallery_entries.append({"file": f"pictures/example_{index:02}.jpg", "text": ""})
        write_image(session.run_directory.path / gallery_entries[-1]["file"], image, synthetic=True)
    caption = f"Synthetic images. From the left: {', '.join(panel_names).replace('_', ' ')}."
    gallery = {
        "name": "examples",
        "title": "Examples, drawn at random",
        "caption": caption,
        "pictures": gallery_entries,
    }
    description = description | {"tested on": ", ".join(data.manifest.dataset.unique())}
    session.publish_results({"test": summary, "about": description, "galleries": [gallery]}, data.notes, data.caveats)
