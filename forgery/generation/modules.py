"""The three generators' LightningModules."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn import functional as F
from torch.optim import Optimizer

from forgery.evaluation.synthesis import compute_skin_colour_error
from forgery.generation import losses
from forgery.generation.blocks import resize_like
from forgery.generation.evaluation.likeness import PAIR_GROUPS, LikenessEstimator, compare_attributes, reduce_embeddings
from forgery.generation.inputs import to_image, to_uint8
from forgery.generation.metadata import GeneratorMetadata
from forgery.generation.networks import Discriminator, Inputs, Vfrn
from forgery.generation.pairs import OTHER_IDENTITY_SUFFIX
from forgery.training.module import Losses, Results, TrainingModule
from forgery.training.schedule import Schedule

VFRN_VALIDATION_METRICS = (
    "csim",
    "csim_of_frontal_pairs",
    "csim_of_45_degree_pairs",
    "csim_to_other_people",
    "csim_of_true_target",
    "pose_error",
    "expression_error",
)


class GeneratorModule(TrainingModule):
    """A network trained against a least-squares discriminator that is conditioned on the guide.

    With two optimisers, Lightning requires manual accumulation, clipping and scheduler steps.
    """

    metadata: GeneratorMetadata
    loss_weights: dict[str, float]  # the paper's λ; the discriminator's equals the adversarial one
    criterion: str  # the metric that is the validation loss and selects the checkpoint
    panels: dict[str, str]  # the batch keys shown in an example image, and their titles

    def __init__(
        self, metadata: GeneratorMetadata, schedule: Schedule, perceptual: losses.PerceptualLoss, compiled: bool = False
    ) -> None:
        super().__init__(metadata.build_network(), metadata, schedule, compiled)
        self.automatic_optimization = False
        self.discriminator = Discriminator(metadata.network["width"])
        self.perceptual = perceptual
        self.to(memory_format=torch.channels_last)

    def compute_reconstruction_losses(self, batch: Inputs, output: Tensor) -> dict[str, Tensor]:
        raise NotImplementedError

    def compute_image_errors(self, batch: Inputs) -> dict[str, Tensor]:
        raise NotImplementedError

    @property
    def stage_steps(self) -> list[int]:
        return [self.schedule.steps]

    def configure_optimizers(self) -> Any:
        optimizers = (
            self.schedule.build_optimizer(network.parameters()) for network in (self.network, self.discriminator)
        )
        return [self.build_optimizer_config(optimizer, self.stage_steps) for optimizer in optimizers]

    def training_step(self, batch: Inputs, batch_idx: int) -> dict[str, Tensor]:
        compute_losses, optimizers = self.get_current_stage()
        total_loss, terms = compute_losses({name: tensor.float() for name, tensor in batch.items()})
        self.manual_backward(total_loss / self.schedule.accumulation_steps)
        logged_losses = self.log_losses(terms, batch_idx)
        if self.is_step_end(batch_idx):
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
            for scheduler in self.schedulers:
                self.lr_scheduler_step(scheduler, None)
        return logged_losses

    def get_current_stage(self) -> tuple[Callable[[Inputs], Losses], Any]:
        """Return the loss function and the optimisers of the current step."""
        return self.training_loss_function, self.optimizers()

    def compute_batch_losses(self, batch: Inputs) -> Losses:
        """Return both networks' losses. Each has gradients only for its network, so one backward pass suffices."""
        output, guide = self.network(batch).float(), batch["guide"]
        detached_weights = {name: weight.detach() for name, weight in self.discriminator.named_parameters()}
        terms = self.compute_reconstruction_losses(batch, output)
        terms["adversarial"] = losses.compute_adversarial_loss(
            functional_call(self.discriminator, detached_weights, (guide, output))
        )
        total_loss = torch.stack([self.loss_weights[name] * term for name, term in terms.items()]).sum()
        discriminator_loss = losses.compute_discriminator_loss(
            *(self.discriminator(guide, images) for images in (output.detach(), batch["target"]))
        )
        return total_loss + self.loss_weights["adversarial"] * discriminator_loss, terms | {
            "discriminator": discriminator_loss
        }

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        if self.schedule.gradient_clip_value:  # in this hook, 16-mixed gradients are already unscaled
            self.clip_gradients(optimizer, self.schedule.gradient_clip_value, self.schedule.gradient_clip_algorithm)

    def compute_sample_metrics(self, batch: Inputs) -> dict[str, Tensor]:
        errors = self.compute_image_errors(batch)
        return {"row": batch["row"], "loss": errors[self.criterion], **errors}

    def compute_validation_metrics(self, results: Results) -> tuple[float, dict[str, float]]:
        error = float(results[self.criterion].mean())
        return -error, {self.criterion: error}

    def reduce_results(self, results: Results) -> Results:
        """Return the per-sample metrics to report, from the `results` of a whole split."""
        return {name: values for name, values in results.items() if name not in ("row", "loss")}

    @torch.inference_mode()
    def render_example(self, sample: Inputs) -> np.ndarray:
        batch = {name: value[None].to(self.device) for name, value in sample.items()}
        batch["output"] = self.network(batch)
        return np.hstack([to_image(batch[name][0, :3]) for name in self.panels])


class VfrnModule(GeneratorModule):
    network: Vfrn
    likeness_estimator: LikenessEstimator | None = None  # without it, only pixel errors are reported
    loss_weights = {"region": 3, "perceptual": 2, "adversarial": 0.2}  # Eq. 8 and 9
    criterion = "mask_l1"
    panels = {"source": "source", "guide": "guide", "output": "result", "target": "target"}

    @property
    def coarse_steps(self) -> int:
        return 0 if self.network.detail is None else int(self.schedule.steps * self.metadata.coarse_share)

    @property
    def stage_steps(self) -> list[int]:
        return (
            [self.coarse_steps, self.schedule.steps - self.coarse_steps] if self.coarse_steps else super().stage_steps
        )

    def get_current_stage(self) -> tuple[Callable[[Inputs], Losses], Any]:
        compute_losses, optimizers = super().get_current_stage()
        if self.completed_steps < self.coarse_steps:
            return self._coarse_training_losses, optimizers[:1]  # the discriminator is not trained yet
        return compute_losses, optimizers

    @cached_property
    def _coarse_training_losses(self) -> Callable[[Inputs], Losses]:
        return self.compile_if_enabled(self._compute_coarse_losses)

    def _compute_coarse_losses(self, batch: Inputs) -> Losses:
        face = self.network.generate_coarse_face(batch).float()
        loss = F.l1_loss(face, resize_like(batch["target"], face))  # Eq. 4
        return loss, {"coarse": loss}

    def compute_reconstruction_losses(self, batch: Inputs, output: Tensor) -> dict[str, Tensor]:
        region_loss = losses.compute_region_l1(output, batch["target"], batch["segments"]).mean()
        return {"region": region_loss, "perceptual": self.perceptual(output, batch["target"])}

    def compute_image_errors(self, batch: Inputs) -> dict[str, Tensor]:
        target, mask, face = batch["target"], batch["mask"], self._generate_faces(batch)
        pair_metrics = self._compute_pair_metrics(batch, face)
        errors = {
            "l1": (face - target).abs().mean(dim=(1, 2, 3)),
            "mask_l1": losses.compute_region_l1(face, target, batch["segments"]),
            **pair_metrics,
        }
        if f"source{OTHER_IDENTITY_SUFFIX}" in batch:
            other_face = self._generate_faces(_select_source(batch, OTHER_IDENTITY_SUFFIX))
            errors[f"face_l1{OTHER_IDENTITY_SUFFIX}"] = losses.compute_masked_l1(other_face, target, mask)
        for group in PAIR_GROUPS:
            inputs = _select_source(batch, group.suffix)
            for name, values in self._compute_pair_metrics(inputs, self._generate_faces(inputs)).items():
                has_source = inputs["has_source"].view(-1, *[1] * (values.ndim - 1))
                errors[name + group.suffix] = values.where(has_source, torch.nan)
        return errors | {"person": batch["person"]}

    def _generate_faces(self, inputs: Inputs) -> Tensor:
        return self.network(inputs).float().clamp(0, 1)

    def _compute_pair_metrics(self, inputs: Inputs, faces: Tensor) -> dict[str, Tensor]:
        """Return the metrics that are reported for each of `PAIR_GROUPS`. `faces` is the output for `inputs`."""
        candidates = {"face_l1": faces, "face_l1_of_unchanged_source": inputs["source_image"]}
        if self.network.warp:
            candidates["face_l1_of_warp_alone"] = inputs["warped"][:, :3]
        metrics = {
            name: losses.compute_masked_l1(images, inputs["target"], inputs["mask"])
            for name, images in candidates.items()
        }
        if estimator := self.likeness_estimator:
            attributes = (
                estimator.estimate_batch(
                    [to_uint8(to_image(image)) for image in images], landmarks.cpu().numpy(), images is not faces
                )
                for images, landmarks in [
                    (faces, inputs["target_landmarks"]),
                    (inputs["source"][:, :3], inputs["source_landmarks"]),
                    (inputs["target"], inputs["target_landmarks"]),
                ]
            )
            metrics |= {name: faces.new_tensor(values) for name, values in compare_attributes(*attributes).items()}
        return metrics

    def reduce_results(self, results: Results) -> Results:
        reduced = reduce_embeddings(super().reduce_results(results), results["person"])
        del reduced["person"]
        return reduced

    def compute_validation_metrics(self, results: Results) -> tuple[float, dict[str, float]]:
        """Score the coarse stage as -inf, so that a checkpoint with an untrained detail branch is never the best."""
        score, metrics = super().compute_validation_metrics(results)
        for name, values in self.reduce_results(results).items():
            if name in VFRN_VALIDATION_METRICS and np.isfinite(values).any():
                metrics[name] = float(np.nanmean(values))
        if self.completed_steps > self.coarse_steps:
            return score, metrics
        return -np.inf, metrics


def _select_source(batch: Inputs, suffix: str) -> Inputs:
    """Return `batch` with the source whose keys end in `suffix` in place of the random source."""
    return batch | {name.removesuffix(suffix): value for name, value in batch.items() if name.endswith(suffix)}


class AbmModule(GeneratorModule):
    loss_weights = {"colour": 10, "perceptual": 1, "adversarial": 0.3}  # Eq. 13 and 14
    criterion = "face_l1"
    panels = {"face": "colour-perturbed face", "colours": "colour map", "output": "result", "target": "target"}

    def compute_reconstruction_losses(self, batch: Inputs, output: Tensor) -> dict[str, Tensor]:
        # Eq. 11 compares with the input: in a swap, the target's facial components belong to a different identity.
        components = batch["facial_components"]
        component_loss = self.perceptual(output * components, batch["face"] * components)
        return {"colour": F.l1_loss(output, batch["target"]), "perceptual": component_loss}

    def compute_image_errors(self, batch: Inputs) -> dict[str, Tensor]:
        output, target = self.network(batch).float().clamp(0, 1), batch["target"]
        metrics = {"face_l1": losses.compute_masked_l1(output, target, batch["mask"])}
        for name, faces in [("skin_colour_error", output), ("skin_colour_error_of_input", batch["face"])]:
            samples = zip(faces, target, batch["skin"][:, 0].cpu().numpy() > 0, strict=True)
            metrics[name] = torch.tensor(
                [
                    compute_skin_colour_error(to_image(face), to_image(expected), skin)
                    for face, expected, skin in samples
                ]
            )
        return metrics


class BlenderModule(GeneratorModule):
    loss_weights = {"l1": 10, "perceptual": 1, "adversarial": 0.3}  # the paper gives none; these are ABM's
    criterion = "l1"
    panels = {"background": "source's background", "face": "face", "output": "result", "target": "target"}

    def compute_reconstruction_losses(self, batch: Inputs, output: Tensor) -> dict[str, Tensor]:
        return {"l1": F.l1_loss(output, batch["target"]), "perceptual": self.perceptual(output, batch["target"])}

    def compute_image_errors(self, batch: Inputs) -> dict[str, Tensor]:
        pasted = torch.lerp(batch["background"], batch["face"], batch["mask"])
        frames = {"l1": self.network(batch).float().clamp(0, 1), "l1_of_pasting": pasted}
        return {name: (images - batch["target"]).abs().mean(dim=(1, 2, 3)) for name, images in frames.items()}


MODULES = {"vfrn": VfrnModule, "abm": AbmModule, "blender": BlenderModule}
