"""The detector's LightningModule."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn
from torch.nn import functional as F

from forgery.data.dataset import Sample
from forgery.detection.batch import Batch, call_compute_losses, find_pair_indices
from forgery.detection.calibration import Calibration
from forgery.detection.checkpoint import DetectorMetadata
from forgery.detection.losses import compute_warm_up_loss, downsample_masks
from forgery.detection.output import Output, call_model
from forgery.detection.real_features import RealFeatureDistribution
from forgery.detection.scoring import compute_scores
from forgery.errors import UserError
from forgery.evaluation.attribution import compute_class_metrics
from forgery.evaluation.custom import CustomMetrics, MetricEvaluator, to_strictly_monotonic
from forgery.evaluation.maps import compute_map_metrics, compute_pixel_metrics, compute_threshold_curves
from forgery.evaluation.metrics import Roc
from forgery.training.module import Losses, Results, TrainingModule
from forgery.training.schedule import Schedule

logger = logging.getLogger(__name__)

MapLoss = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]  # (maps, masks, labels, use_mask) -> scalar
COLLAPSED_MAP_WARNING = (
    "The attention map is near zero on over 95% of the fake samples, which can keep the classifier from learning. "
    "The paper's loss can cause this if forged regions are small. Increase train.steps and map_loss.warm_up, or set "
    "map_loss=balanced."
)


@dataclass(frozen=True)
class ObjectiveConfig:
    map_loss: MapLoss | None = None
    supervision: Literal["supervised", "weak", "none"] = "none"
    map_weight: float = 1  # λ_m of Eq. 2; λ_c is 1
    new_layer_lr: float = 1  # learning-rate multiplier for the layers that were not pretrained
    false_alarm_rate: float = 0.05
    miss_rate: float = 0.1
    validation_identity_count: int = 0  # identities among the real samples that set the threshold
    # Validation samples that a parent run trained on. They are excluded from threshold fitting.
    parent_train_indices: Sequence[int] = ()
    reject_rate: float = 0  # attribution: the fraction of the faces of known classes that is called unknown
    metrics: CustomMetrics = field(default_factory=CustomMetrics)


def compute_classifier_loss(output: Output, batch: Sample) -> Tensor:
    """Return the cross-entropy over real and fake, or over real, edited and generated if `output.kinds` is set.

    With more than two logits, the classes are the fake types, and unknown types are ignored.
    """
    if output.logits.shape[1] > 2:
        return F.cross_entropy(output.logits.float(), batch.ids.fake_type, ignore_index=-1)
    if output.kinds is None:
        return F.cross_entropy(output.logits.float(), batch.label)
    return F.cross_entropy(F.pad(output.kinds.float(), (1, 0)), batch.label + batch.is_fully_synthetic)


def to_public_batch(batch: Sample) -> Batch:
    return Batch(
        images=batch.image,
        labels=batch.label,
        masks=batch.mask / 255,
        has_mask=batch.has_mask,
        fake_types=batch.ids.fake_type,
        identities=batch.ids.identity,
        datasets=batch.ids.dataset,
        pair_indices=find_pair_indices(batch.ids.original, batch.label),
    )


def renumber_fake_types(batch: Sample, fake_types: Sequence[str]) -> Sample:
    """Number the fake types of an evaluation batch as in training, where they were `fake_types`. Others get -1."""
    indices = {name: index for index, name in enumerate(fake_types, 1)}
    codes = torch.tensor([indices.get(name, -1) for name in batch.fake_type])
    fake_type = batch.label * codes.to(batch.label.device, non_blocking=True)  # a blocking copy synchronises a GPU
    return batch._replace(ids=batch.ids._replace(fake_type=fake_type))


def is_map_collapsed(results: Results) -> bool:
    """Return whether the map peaks below 0.1 on over 95% of fakes, which blocks the classifier's input."""
    is_fake = results["label"] == 1
    return "map_peak" in results and is_fake.any() and bool((results["map_peak"][is_fake] < 0.1).mean() > 0.95)


class DetectorModule(TrainingModule):
    metadata: DetectorMetadata
    warm_up_weight: Tensor  # a buffer, because a Python float would trigger recompilation at every step

    def __init__(
        self,
        network: nn.Module,
        metadata: DetectorMetadata,
        objective: ObjectiveConfig,
        schedule: Schedule,
        compiled: bool = False,
    ) -> None:
        super().__init__(network, metadata, schedule, compiled)
        self.objective = objective
        self.class_count = metadata.class_count
        self.map_loss = objective.map_loss  # an attribute, so that a loss with parameters is moved and trained
        self.keeps_features = False  # off by default, because features use a lot of memory
        self.keeps_pixel_metrics = False  # off by default, because they sort every pixel
        self.warm_up_steps = min(getattr(self.map_loss, "warm_up", 0), schedule.steps // 2)
        self.is_warming_up = False
        self.register_buffer("warm_up_weight", torch.zeros(()), persistent=False)

    def configure_optimizers(self) -> Any:
        trainable_parameters = [parameter for parameter in self.parameters() if parameter.requires_grad]
        if not (get_new_parameters := getattr(self.network, "new_parameters", None)):
            return self.build_optimizer_config(
                self.schedule.build_optimizer(trainable_parameters), [self.schedule.steps]
            )
        new_parameters = set(get_new_parameters())
        pretrained_group = {
            "params": [parameter for parameter in trainable_parameters if parameter not in new_parameters]
        }
        new_group = {"params": [parameter for parameter in trainable_parameters if parameter in new_parameters]}
        optimizer = self.schedule.build_optimizer([pretrained_group, new_group])
        optimizer.param_groups[1]["lr"] *= self.objective.new_layer_lr
        return self.build_optimizer_config(optimizer, [self.schedule.steps])

    def on_train_batch_start(self, batch: Sample, batch_idx: int) -> None:
        self.is_warming_up = self.completed_steps < self.warm_up_steps
        if self.warm_up_steps:
            self.warm_up_weight.fill_(max(1 - self.completed_steps / self.warm_up_steps, 0))

    def training_step(self, batch: Sample, batch_idx: int) -> dict[str, Tensor]:
        total, losses = self.training_loss_function(batch)
        return {"loss": total, **self.log_losses(losses, batch_idx)}

    def compute_batch_losses(self, batch: Sample) -> Losses:
        output = call_model(self.network, batch.image, batch.label, batch.extras, self.class_count)
        return self.compute_loss_terms(output, batch)

    def compute_loss_terms(self, output: Output, batch: Sample) -> Losses:
        """Return the total loss (Eq. 2 plus the model-specific losses) and its terms by name."""
        terms = {"classifier": compute_classifier_loss(output, batch), **output.losses}
        if self.training and hasattr(self.network, "compute_losses"):
            terms |= call_compute_losses(self.network, output, to_public_batch(batch))
        total = torch.stack([term.float() for term in terms.values()]).sum()
        if output.map is not None and self.map_loss and self.objective.supervision != "none":
            use_mask = batch.has_mask & (self.objective.supervision == "supervised")
            loss_arguments = output.map.float(), batch.mask, batch.label, use_mask
            terms["map"] = self.map_loss(*loss_arguments)
            total = total + self.objective.map_weight * terms["map"]
            if self.training and self.warm_up_steps:
                terms["warm_up"] = self._compute_warm_up_term(*loss_arguments)
                total = total + self.objective.map_weight * terms["warm_up"]
        return total, terms

    def _compute_warm_up_term(self, maps: Tensor, masks: Tensor, labels: Tensor, use_mask: Tensor) -> Tensor:
        # A compiled step keeps the term at weight 0, because a change of branch would trigger recompilation.
        if self.is_compiled or self.is_warming_up:
            return self.warm_up_weight * compute_warm_up_loss(maps, masks, labels, use_mask)
        return maps.new_zeros(())

    def compute_sample_metrics(self, batch: Sample) -> dict[str, Tensor]:
        batch = renumber_fake_types(batch, self.metadata.fake_types)
        output = call_model(self.network, batch.image, extras=batch.extras, class_count=self.class_count)
        scores = compute_scores(output, self.metadata)
        loss = self.compute_loss_terms(output, batch)[0].expand(len(batch.row))
        metrics = {"row": batch.row, "label": batch.label, "logit": scores["logit"], "loss": loss}
        if "class_logits" in scores:
            metrics |= {"class_logits": scores["class_logits"], "class_index": batch.ids.fake_type}
        if self.objective.metrics.sample_metrics:
            sample_values = self.objective.metrics.compute_sample_values(output, to_public_batch(batch))
            metrics |= {f"metrics/{name}": values for name, values in sample_values.items()}
        if self.keeps_features and "features" in scores:
            metrics["features"] = scores["features"].clamp(-6e4, 6e4).half()
        if "map" not in scores:
            return metrics
        maps = scores["map"][:, None]
        target_maps = downsample_masks(batch.mask, maps.shape)
        metrics |= {"has_mask": batch.has_mask, "map_mean": maps.mean(dim=(1, 2, 3))}
        metrics["map_peak"] = maps.amax(dim=(1, 2, 3))
        if self.keeps_pixel_metrics:
            metrics |= compute_pixel_metrics(maps, batch.mask)
        return metrics | compute_map_metrics(maps, target_maps) | compute_threshold_curves(maps, target_maps)

    def compute_validation_metrics(self, results: Results) -> tuple[float, dict[str, float]]:
        logits, labels = results["logit"], results["label"]
        if non_finite_count := np.count_nonzero(~np.isfinite(logits)):
            raise UserError(
                f"{non_finite_count} of {len(logits)} validation logits are no longer finite at step "
                f"{self.completed_steps}. Earlier checkpoints are kept. Try a train.lr below {self.schedule.lr}."
            )
        real_features = RealFeatureDistribution.fit(results["features"][labels == 0]) if "features" in results else None
        self.metadata = self.metadata.model_copy(
            update={"calibration": self._fit_calibration(results), "real_features": real_features}
        )
        roc = Roc(logits, labels)
        metrics = {"auc": roc.auc, "eer": roc.eer}
        if "iou" in results and (has_iou := results["has_mask"] & (labels == 1) & np.isfinite(results["iou"])).any():
            metrics["iou"] = float(results["iou"][has_iou].mean())
        if is_map_collapsed(results) and not self.trainer.sanity_checking:
            logger.warning("Step %d: %s", self.completed_steps, COLLAPSED_MAP_WARNING)
        metrics |= self.build_metric_evaluator(results).compute_values()
        if not (attribution := self.metadata.attribution):
            return roc.auc, metrics
        is_known = results["class_index"] >= 0
        class_logits, class_indices = results["class_logits"][is_known], results["class_index"][is_known]
        is_held_out = ~np.isin(results["row"][is_known], self.objective.parent_train_indices)
        attribution = attribution.fit_min_confidence(class_logits[is_held_out], self.objective.reject_rate)
        self.metadata = self.metadata.model_copy(update={"attribution": attribution})
        metrics["macro_f1"] = compute_class_metrics(class_indices, class_logits.argmax(axis=1))["macro_f1"]
        return metrics["macro_f1"], metrics

    def build_metric_evaluator(self, results: Results) -> MetricEvaluator:
        """Pair the custom metrics with their inputs. torchmetrics never gets logits, whose sigmoid would saturate."""
        metrics, logits = self.objective.metrics, results["logit"].astype(float)
        sample_values = {name: results[f"metrics/{name}"].astype(float) for name in metrics.sample_metrics}
        if self.metadata.attribution:
            probabilities = softmax(results["class_logits"].astype(float), axis=1)
            return MetricEvaluator(metrics, probabilities, results["class_index"], sample_values)
        probabilities = to_strictly_monotonic(np.asarray(self.metadata.calibration.to_score(logits)), logits)
        return MetricEvaluator(metrics, probabilities, results["label"], sample_values)

    def _fit_calibration(self, results: Results) -> Calibration:
        objective, logits, labels = self.objective, results["logit"], results["label"]
        is_held_out = ~np.isin(results["row"], objective.parent_train_indices)
        real_logits, fake_logits = (logits[(labels == label) & is_held_out] for label in (0, 1))
        calibration = Calibration.fit_platt(logits, labels).fit_real_threshold(fake_logits, objective.miss_rate)
        return calibration.fit_fake_threshold(
            real_logits, objective.false_alarm_rate, objective.validation_identity_count
        )
