"""The train and test jobs of a detector."""

import logging
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from forgery.checkpoints.metadata import Provenance
from forgery.components import ComponentConfig, build_component, get_member_components
from forgery.config.settings import Settings
from forgery.data.pseudo_fakes.source import SourceMixture
from forgery.data.robustness import build_degradations
from forgery.data.splits.training_fingerprints import TrainingFingerprints
from forgery.detection.batch import add_class_count, add_fake_type_count
from forgery.detection.calibration import Calibration, compute_min_sample_size
from forgery.detection.checkpoint import DetectorMetadata, load_network, override_backbone, save_detector_checkpoint
from forgery.detection.contract import create_example_inputs
from forgery.detection.datamodule import (
    BatchConfig,
    DetectorDataModule,
    add_test_blends_if_no_fakes,
    filter_fake_sources,
)
from forgery.detection.module import DetectorModule, ObjectiveConfig
from forgery.detection.network import AttentionGate
from forgery.detection.output import call_model, compute_fake_logit
from forgery.engine.attribution import build_attribution
from forgery.engine.breakdown import read_breakdown_columns
from forgery.engine.datasets import (
    build_crop_config,
    build_fingerprint_fields,
    limit_val_split,
    prepare_test_data,
    prepare_training_data,
    run_audit,
)
from forgery.engine.detector_results import score_and_publish
from forgery.engine.listings import Listings
from forgery.engine.provenance import build_provenance, select_used_rows
from forgery.engine.session import open_session
from forgery.engine.trainer import build_schedule
from forgery.environment import is_first_rank
from forgery.errors import UserError
from forgery.evaluation.custom import CustomMetrics
from forgery.result_warnings import ResultWarning
from forgery.runs.directory import RunDirectory

logger = logging.getLogger(__name__)

MAX_FEATURE_ROWS = 20_000  # the features of a larger val split are not kept in memory
MAX_MASK_BATCHES = 60  # batches of masks passed to an attention head's `fit`


def train_detector(settings: Settings, listings: Listings, run_directory: RunDirectory) -> None:
    options = settings.detector
    degradations = build_degradations(options.robustness, settings.crop.size)
    breakdown = read_breakdown_columns(listings, options.breakdown)
    network, parent = build_initial_network(settings)
    batch_config = build_batch_config(settings)
    map_loss = build_component(settings.map_loss, "map_loss")
    has_map = _has_map(network, settings, parent.class_count if parent else 2)
    with open_session(settings, run_directory) as session:
        faces = prepare_training_data(settings, listings, run_directory, parent)
        audit = run_audit(faces)
        used_faces = limit_val_split(filter_fake_sources(faces, options.fakes_from), settings)
        data = DetectorDataModule(used_faces, batch_config, session.loader_config)
        settings = session.convert_epochs_to_steps(data, len(select_used_rows(data)))
        attribution = build_attribution(data.fake_types, parent) if settings.is_attribution else None
        model = _complete_model_config(settings, data.fake_type_count)
        if model != settings.model:  # the first network was built before the data was known
            network, _ = build_initial_network(settings, data.fake_type_count)
        if not parent:
            _fit_heads(network, data, min(MAX_MASK_BATCHES, 4 * settings.train.steps))
        validation_digests = data.validation.manifest.drop(data.parent_train_indices).digest.unique()
        training_datasets = {*select_used_rows(data).dataset, *(parent.training_datasets if parent else [])}
        metadata = DetectorMetadata(
            model=override_backbone(model, weights="random"),
            score=options.score,
            crop=build_crop_config(settings),
            about=build_provenance(settings, data, parent, has_map),
            training_datasets=sorted(training_datasets),
            has_unknown_training_data=bool(parent and parent.has_unknown_training_data),
            embedded_files=parent.embedded_files if parent else {},
            has_random_initial_weights=not parent
            and "backbone" in settings.model
            and settings.backbone.weights == "random",
            validated_on=torch.tensor(validation_digests, dtype=torch.int64),
            out_of_distribution=data.out_of_distribution,
            lr=settings.optimizer.get("lr", settings.train.lr),
            fake_types=data.fake_types,
            attribution=attribution,
            **build_fingerprint_fields(faces, parent),
        )
        objective = ObjectiveConfig(
            map_loss=map_loss,
            supervision=settings.map_supervision,
            map_weight=settings.supervision.weight,
            new_layer_lr=options.new_layer_lr,
            false_alarm_rate=options.false_alarm_rate,
            miss_rate=options.miss_rate,
            validation_identity_count=data.validation_identity_count,
            parent_train_indices=data.parent_train_indices,
            reject_rate=settings.attribution.reject_rate if settings.attribution else 0,
            metrics=_build_custom_metrics(settings, metadata),
        )
        module = DetectorModule(network, metadata, objective, build_schedule(settings), session.is_compiled)
        module.keeps_features = len(data.validation.manifest) <= MAX_FEATURE_ROWS
        threshold_warnings = _build_threshold_warnings(objective)
        for name, text in metadata.about.to_display_dict().items():
            logger.info("%s: %s", name, text)
        for warning in threshold_warnings:
            logger.warning(warning.text)
        session.fit_module(module, data)
        test_data = replace(data.testing, caveats=[*data.testing.caveats, *threshold_warnings])
        extra_metrics = {"trained_on": faces.manifest.dataset[faces.manifest.split == "train"].unique().tolist()}
        score_and_publish(session, module, test_data, degradations, audit, extra_metrics, breakdown)


def test_detector(settings: Settings, listings: Listings, run_directory: RunDirectory) -> None:
    degradations = build_degradations(settings.detector.robustness, settings.crop.size)
    breakdown = read_breakdown_columns(listings, settings.detector.breakdown)
    if settings.checkpoint:
        metadata, network = load_network(Path(settings.checkpoint), settings.trust)
    else:
        metadata, network = _build_external_model(settings, run_directory)
    objective = ObjectiveConfig(metrics=_build_custom_metrics(settings, metadata))
    with open_session(settings, run_directory) as session:
        data = prepare_test_data(
            settings, listings, run_directory, build_crop_config(settings), TrainingFingerprints.from_metadata(metadata)
        )
        audit = run_audit(data)
        if metadata.has_unknown_training_data:
            text = "The model's training data is unknown, so these test faces may be among its training faces."
            data = data.add_note(ResultWarning("unknown_training", text))
        if settings.self_blend.share > 0:
            data = add_test_blends_if_no_fakes(data)
        module = DetectorModule(network, metadata, objective, build_schedule(settings))
        trained_on = [name for name in data.manifest.dataset.unique() if name in metadata.training_datasets]
        score_and_publish(session, module, data, degradations, audit, {"trained_on": trained_on}, breakdown)


def _build_custom_metrics(settings: Settings, metadata: DetectorMetadata) -> CustomMetrics:
    class_count = metadata.class_count if metadata.attribution else None
    return CustomMetrics.from_configs(get_member_components(settings.metrics), class_count)


def _complete_model_config(settings: Settings, fake_type_count: int) -> ComponentConfig:
    """Return `settings.model` with the arguments that depend on the data."""
    model = add_fake_type_count(settings.model, fake_type_count)
    return add_class_count(model, fake_type_count if settings.is_attribution else 2)


def _build_external_model(settings: Settings, run_directory: RunDirectory) -> tuple[DetectorMetadata, nn.Module]:
    """Build a model that loads its own weights, and save it as best.ckpt so that all commands accept this run."""
    torch.manual_seed(settings.seed)
    network = build_component(settings.model, "model").eval()
    empty_hashes = torch.zeros(0, dtype=torch.int64)
    metadata = DetectorMetadata(
        model=override_backbone(settings.model, weights="random"),
        score=settings.detector.score,
        crop=build_crop_config(settings),
        about=Provenance(
            model=settings.model["name"], started_from="its own weights", budget="", trained_on="unknown data"
        ),
        has_unknown_training_data=True,
        seen=empty_hashes,
        seen_pictures=torch.zeros(0, 32, dtype=torch.uint8),
        seen_faces=empty_hashes,
        calibration=Calibration(false_alarm_rate=settings.detector.false_alarm_rate),
        threshold_set_on="nothing yet",
    )
    if is_first_rank():
        save_detector_checkpoint(metadata, network.state_dict(), run_directory.checkpoint_directory / "best.ckpt")
    return metadata, network


def build_initial_network(settings: Settings, fake_type_count: int = 2) -> tuple[nn.Module, DetectorMetadata | None]:
    """Return the network to train, and the metadata of the `init_from` checkpoint or None."""
    torch.manual_seed(settings.seed)
    if not settings.init_from:
        return build_component(_complete_model_config(settings, fake_type_count), "model"), None
    parent, network = load_network(Path(settings.init_from), settings.trust, settings.model)
    if parent.added_outputs:
        logger.warning(
            "The outputs that `forgery adapt` added to init_from=%s are dropped, because training changes their input "
            "features. Run `forgery adapt` on the new run.",
            settings.init_from,
        )
    return network.train(), parent


@torch.no_grad()
def _has_map(network: nn.Module, settings: Settings, class_count: int) -> bool:
    """Return whether `network` outputs a map. This forward pass also detects input errors before data preparation."""
    inputs = create_example_inputs(build_crop_config(settings), 2)
    with torch.random.fork_rng([]):
        output = call_model(network.eval(), inputs.pop("images"), extras=inputs, class_count=class_count)
    network.train()
    if output.map is None and settings.supervision.name in ("supervised", "weak"):
        raise UserError(
            f"supervision={settings.supervision.name} requires Output.map, but "
            f"model={settings.model['name']} returns no map to supervise. Choose supervision=auto."
        )
    compute_fake_logit(output, settings.detector.score)
    return output.map is not None


def _build_threshold_warnings(objective: ObjectiveConfig) -> list[ResultWarning]:
    min_identity_count = compute_min_sample_size(objective.false_alarm_rate)
    if objective.validation_identity_count >= min_identity_count:
        return []
    text = (
        f"This run will give scores but no verdicts. A false-alarm rate of {objective.false_alarm_rate:.1%} needs "
        f"{min_identity_count} real identities in the val split that were not trained on, got "
        f"{objective.validation_identity_count}. Raise split.val or detector.false_alarm_rate, add faces, or run "
        "`forgery calibrate` afterwards."
    )
    return [ResultWarning("no_threshold", text)]


def build_batch_config(settings: Settings) -> BatchConfig:
    source_configs = [dict(config) for config in get_member_components(settings.pseudo_fakes).values()]
    weights = [config.pop("weight", 1) for config in source_configs]
    if sum(weights) <= 0 or min(weights) < 0:
        raise UserError(
            f"pseudo_fakes needs at least one source with a `_target_`, and weights above zero; got weights {weights}"
        )
    mixture = SourceMixture(
        [build_component(config, "pseudo_fakes") for config in source_configs], weights, settings.self_blend.flicker
    )
    augment = build_component(settings.augment, "augment")
    options, self_blend = settings.detector, settings.self_blend
    return BatchConfig(
        options.real,
        options.fake,
        mixture,
        self_blend.share,
        self_blend.paired,
        augment,
        settings.seed,
        options.balance,
        options.paired,
    )


def _fit_heads(network: nn.Module, data: DetectorDataModule, batch_count: int) -> None:
    for gate in network.modules():
        if isinstance(gate, AttentionGate) and (fit := getattr(gate.head, "fit", None)):
            fit(data.collect_training_masks(batch_count, gate.grid))
