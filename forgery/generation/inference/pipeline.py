"""The inference pipeline that combines the trained generators on face crops (Fig. 3)."""

import zlib
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.utils.data import default_collate

from forgery.checkpoints.metadata import select_submodule_weights, translate_load_errors
from forgery.devices import resolve_device
from forgery.errors import UserError
from forgery.faces.morphable import FaceParameters
from forgery.faces.occluders import segment_occluders
from forgery.faces.reconstruct import ReconstructedFace
from forgery.faces.warp import compute_outline_flow
from forgery.generation import inputs
from forgery.generation.inference import postprocess
from forgery.generation.inference.blending import BASELINES
from forgery.generation.inference.forged_crop import ForgedCrop
from forgery.generation.metadata import GeneratorMetadata
from forgery.parallel.network_queue import NetworkQueue

# Feathering widths, as fractions of the crop size.
SWAP_FEATHER_FRACTION, REENACTMENT_FEATHER_FRACTION = 0.04, 0.05
# Source texture finer than this blur, in network pixels, is restored. VFRN smooths its warped input.
DETAIL_SIGMA_PIXELS, WARP_DETAIL_SIGMA_PIXELS = 0.5, 3


class PreparedSwap(NamedTuple):
    """A swap before blending. `source` and `target` are at the target's size, and the rest at the network size."""

    source: ReconstructedFace
    target: ReconstructedFace
    inpainted_target: ReconstructedFace  # the target with its occluders inpainted
    face: np.ndarray  # VFRN's output
    weight: np.ndarray
    detail: postprocess.TextureDetail | None
    openings: np.ndarray | None  # the weight of the target's original pixels


class Motion(NamedTuple):
    parameters: FaceParameters  # in the coordinates of the source crop
    driver: ReconstructedFace | None = None  # the face that provides the expression


def build_motions(source: ReconstructedFace, driver: ReconstructedFace) -> dict[str, Motion]:
    source_parameters, driver_parameters = source.parameters, driver.parameters
    return {
        "reenactment": Motion(source_parameters.transfer_motion(driver_parameters), driver),
        "pose_edit": Motion(source_parameters.transfer_rotation(driver_parameters)),
        "expression_edit": Motion(source_parameters.transfer_expression(driver_parameters), driver),
    }


class Pipeline:
    def __init__(self, directory: Path, abm_run: str | None = None, device: str = "auto") -> None:
        """Load vfrn from `directory`, and abm and blender on first use. `abm_run` overrides the name of ABM's run."""
        self.directory = directory
        self.abm_run = abm_run or "abm"
        self.device = resolve_device(device)
        self.metadata_by_task: dict[str, GeneratorMetadata] = {}
        self._queues: dict[nn.Module, NetworkQueue[list[inputs.ImageInputs], list[np.ndarray]]] = {}
        self.vfrn = self._load_network("vfrn", "vfrn")
        metadata = self.metadata_by_task["vfrn"]
        self.crop_config = metadata.crop
        self.reconstructor = metadata.build_reconstructor()
        self.postprocess_config = metadata.finishing
        self.detail_sigma = WARP_DETAIL_SIGMA_PIXELS if self.postprocess_config.source_texture else DETAIL_SIGMA_PIXELS
        # Sources recur across a video's frames and a face's fakes. Targets do not, so they are not cached.
        self._remove_forehead_hair = lru_cache(2)(postprocess.remove_forehead_hair)
        self._resize_source = lru_cache(16)(self.reconstructor.resize_face)

    @cached_property
    def abm(self) -> nn.Module:
        return self._load_network("abm", self.abm_run)

    @cached_property
    def blender(self) -> nn.Module:
        return self._load_network("blender", "blender")

    def load_metadata(self, *tasks: str) -> list[GeneratorMetadata]:
        for task in tasks:
            getattr(self, task)  # loads the checkpoint
        return [self.metadata_by_task[task] for task in tasks]

    @property
    def fingerprint(self) -> int:
        """Return a checksum of all weights of the three networks."""
        weights = (
            weight for network in (self.vfrn, self.abm, self.blender) for weight in network.state_dict().values()
        )
        return zlib.crc32(b"".join(weight.cpu().numpy().tobytes() for weight in weights))

    def swap_face(self, source: ReconstructedFace, target: ReconstructedFace, blend: str = "abm") -> ForgedCrop:
        """Swap one face. In this method and `reenact_faces`, the crops can be larger than the network size."""
        return self.blend_swaps(self.prepare_swaps([source], [target]), blend)[0]

    def generate_faces(
        self, sources: Sequence[ReconstructedFace], targets: Sequence[ReconstructedFace]
    ) -> list[np.ndarray]:
        """Return VFRN's image of each source face in its target's geometry."""
        network_config = self.metadata_by_task["vfrn"].network
        build_inputs = partial(
            inputs.build_vfrn_inputs,
            self.reconstructor,
            guidance=network_config["guidance"],
            warp=network_config["warp"],
        )
        return self._run_network(self.vfrn, map(build_inputs, sources, targets))

    def prepare_swaps(
        self, sources: Sequence[ReconstructedFace], targets: Sequence[ReconstructedFace]
    ) -> list[PreparedSwap]:
        reshaped_targets, inpainted_targets, weights = zip(*map(self._prepare_target, sources, targets), strict=True)
        if self.postprocess_config.source_shape:
            sources = list(map(self._remove_forehead_hair, sources))
        faces = self.generate_faces(self._downscale_sources(sources), inpainted_targets)
        resized_sources = [
            self._resize_source(source, len(target.image)) for source, target in zip(sources, targets, strict=True)
        ]
        openings = [
            postprocess.compute_opening_mask(target) if self.postprocess_config.real_openings else None
            for target in reshaped_targets
        ]
        return list(
            map(
                PreparedSwap,
                resized_sources,
                reshaped_targets,
                inpainted_targets,
                faces,
                weights,
                map(self._extract_detail, resized_sources, reshaped_targets),
                openings,
            )
        )

    def _extract_detail(self, source: ReconstructedFace, target: ReconstructedFace) -> postprocess.TextureDetail | None:
        return postprocess.extract_texture_detail(
            self.reconstructor.model, source, target, self.crop_config.size, self.detail_sigma
        )

    def _prepare_target(
        self, source: ReconstructedFace, target: ReconstructedFace
    ) -> tuple[ReconstructedFace, ReconstructedFace, np.ndarray]:
        """Return the `target`, `inpainted_target` and `weight` fields of `PreparedSwap`."""
        downscaled = self._downscale_target(target)
        occluder_mask, mask = segment_occluders(downscaled), downscaled.rendering.mask
        occlusion_weight = postprocess.dilate_and_feather(occluder_mask, 1.5, 0.02 * downscaled.rendering.face_size)
        if self.postprocess_config.source_shape:
            target = postprocess.transfer_face_shape(source, target, self.reconstructor, occlusion_weight)
            downscaled = self._downscale_target(target)
        weight = inputs.feather_mask(mask & downscaled.rendering.mask, SWAP_FEATHER_FRACTION) * (1 - occlusion_weight)
        return target, postprocess.inpaint_occluders(downscaled, occluder_mask), weight

    def recolour_faces(self, swaps: Sequence[PreparedSwap], blend: str) -> list[np.ndarray]:
        """Apply `blend`, which is ABM or one of its baselines, without post-processing."""
        faces = [swap.face for swap in swaps]
        if blend == "abm":
            faces = self._run_network(
                self.abm, (inputs.build_abm_inputs(swap.face, swap.inpainted_target) for swap in swaps)
            )
            blend = "paste"
        return [
            BASELINES[blend](face, swap.inpainted_target.image, swap.inpainted_target.rendering.mask)
            for face, swap in zip(faces, swaps, strict=True)
        ]

    def blend_swaps(self, swaps: Sequence[PreparedSwap], blend: str) -> list[ForgedCrop]:
        return [
            self.postprocess_swap(swap, image, blend)
            for swap, image in zip(swaps, self.recolour_faces(swaps, blend), strict=True)
        ]

    def postprocess_swap(self, swap: PreparedSwap, image: np.ndarray, blend: str) -> ForgedCrop:
        """Post-process `image`, the output of `recolour_faces` for `swap`."""
        if blend == "abm" and self.postprocess_config.real_openings:
            image = postprocess.restore_brow_and_lip_colour(image, swap.face, swap.inpainted_target)
        image = postprocess.apply_texture_detail(image, swap.detail)
        if swap.openings is not None:
            image = postprocess.blend_images(image, swap.target.image, swap.openings)
        return ForgedCrop(image, swap.weight)

    def reenact_faces(self, sources: Sequence[ReconstructedFace], motions: Sequence[Motion]) -> list[ForgedCrop]:
        """Render each source crop with its motion: a reenactment, or an edit of only pose or expression."""
        targets = list(map(self._build_motion_target, sources, motions))
        results = []
        crops = self._generate_reenacted_crops(
            self._downscale_sources(sources), list(map(self._downscale_target, targets))
        )
        for forged, source, target, motion in zip(crops, sources, targets, motions, strict=True):
            image = postprocess.apply_texture_detail(forged.image, self._extract_detail(source, target))
            if motion.driver and self.postprocess_config.real_openings:
                driver = self.reconstructor.resize_face(motion.driver, len(image))
                image = postprocess.transfer_openings(image, self.reconstructor.model, driver, source, target)
            results.append(forged._replace(image=image))
        return results

    def _build_motion_target(self, source: ReconstructedFace, motion: Motion) -> ReconstructedFace:
        parameters = motion.parameters
        if motion.driver and self.postprocess_config.real_openings:
            parameters = self.reconstructor.model.match_lip_gap(parameters, motion.driver.parameters)
        return self.reconstructor.build_face(source.image, parameters)

    def _downscale_sources(self, sources: Sequence[ReconstructedFace]) -> list[ReconstructedFace]:
        return [self._resize_source(source, self.crop_config.size) for source in sources]

    def _downscale_target(self, target: ReconstructedFace) -> ReconstructedFace:
        return self.reconstructor.resize_face(target, self.crop_config.size)

    def _generate_reenacted_crops(
        self, sources: Sequence[ReconstructedFace], targets: Sequence[ReconstructedFace]
    ) -> list[ForgedCrop]:
        batch, weights, flows = [], [], []
        for source, target, face in zip(sources, targets, self.generate_faces(sources, targets), strict=True):
            source_mask, target_mask = source.rendering.mask, target.rendering.mask
            flows.append(compute_outline_flow(source_mask, target_mask) if self.blender.warp else None)
            batch.append(inputs.build_blender_inputs(source, face, target.rendering, flows[-1]))
            # Away from both face masks, keep the original pixels, which are sharper.
            region = inputs.dilate_mask(
                batch[-1]["hole"] | target_mask, REENACTMENT_FEATHER_FRACTION * len(target_mask)
            )
            weights.append(inputs.feather_mask(region, REENACTMENT_FEATHER_FRACTION))
        return list(map(ForgedCrop, self._run_network(self.blender, batch), weights, flows))

    def _run_network(self, network: nn.Module, batch: Iterable[inputs.ImageInputs]) -> list[np.ndarray]:
        """Run `network` in the calling thread on a CPU, and through its queue on a GPU."""
        if self.device.type == "cpu":
            return _run_batches(network, self.device, [list(batch)])[0]
        return self._queues[network](list(batch))

    def _load_network(self, task: str, run_name: str) -> nn.Module:
        if not (self.directory / run_name).is_dir():
            nested_runs = sorted(self.directory.glob(f"*/{run_name}"))
            advice = "`make generators OUT=DIR` trains all three."
            if nested_runs:
                advice = f"The subdirectory {nested_runs[0].parent} has one."
            raise UserError(f"The generators directory {self.directory} has no run named {run_name}. {advice}")
        if not (self.directory / run_name / "metrics.json").is_file():
            raise UserError(
                f"{self.directory / run_name} has not finished training: it has no metrics.json. "
                "Run the training command again to resume it."
            )
        metadata, weights = GeneratorMetadata.load_checkpoint(self.directory / run_name, task)
        vfrn_metadata = self.metadata_by_task.get("vfrn", metadata)
        if (metadata.crop, metadata.face_model) != (vfrn_metadata.crop, vfrn_metadata.face_model):
            raise UserError(
                f"{run_name} and vfrn in {self.directory} must have the same crop and face_model, but got "
                f"{metadata.crop}, {metadata.face_model} and {vfrn_metadata.crop}, {vfrn_metadata.face_model}."
            )
        self.metadata_by_task[task] = metadata
        with translate_load_errors(self.directory / run_name):
            network = metadata.build_network()
            network.load_state_dict(select_submodule_weights("network", weights))
        self._queues[network] = NetworkQueue([partial(_run_batches, network, self.device)])
        return network.eval().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]


@torch.inference_mode()
def _run_batches(
    network: nn.Module, device: torch.device, batches: list[list[inputs.ImageInputs]]
) -> list[list[np.ndarray]]:
    results = []
    for batch in batches:
        tensors = default_collate([inputs.to_tensors(images) for images in batch])
        tensors = {name: tensor.to(device, memory_format=torch.channels_last) for name, tensor in tensors.items()}
        results.append(list(map(inputs.to_image, network(tensors))))
    return results
