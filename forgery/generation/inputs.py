"""Construction of the network inputs, shared by training and inference."""

import cv2
import numpy as np
import torch
from torch import Tensor

from forgery.faces.guidance import Guidance, Rendering, compute_colour_map
from forgery.faces.reconstruct import ReconstructedFace, Reconstructor
from forgery.faces.warp import apply_flow, warp_face

ImageInputs = dict[str, np.ndarray]
EDGE_FEATHER_FRACTION = 0.06  # of the crop size


def build_vfrn_inputs(
    reconstructor: Reconstructor, source: ReconstructedFace, target: ReconstructedFace, guidance: Guidance, warp: bool
) -> ImageInputs:
    """Return VFRN's inputs, which use the geometry of `target` but not its pixels."""
    images = {
        "source": cv2.merge([source.masked_image, source.rendering.get_guide(guidance)]),
        "guide": target.rendering.get_guide(guidance),
        "mask": target.rendering.mask,
    }
    return images | {"warped": warp_face(reconstructor.model, source, target.parameters)} if warp else images


def build_abm_inputs(face: np.ndarray, target: ReconstructedFace) -> ImageInputs:
    rendering, colours = target.rendering, compute_colour_map(target.image, target.rendering)
    return {"face": face, "guide": rendering.pncc, "colours": colours, "mask": rendering.mask, "skin": rendering.skin}


def build_blender_inputs(
    source: ReconstructedFace, face: np.ndarray, target: Rendering, flow: np.ndarray | None
) -> ImageInputs:
    """Return the blender's inputs. The hole in the background B_s is inpainted, so the network only refines it."""
    image, hole, mask = to_uint8(source.image), source.rendering.mask, target.mask
    if flow is not None:  # the source face's edge now lies under the target's, so cross-fade them
        image, mask = apply_flow(image, flow), feather_mask(target.mask, EDGE_FEATHER_FRACTION)
        hole = mask == 1
    background = cv2.inpaint(image, hole.view(np.uint8), 2, cv2.INPAINT_TELEA) / np.float32(255)
    return {"background": background, "hole": hole, "face": face, "mask": mask, "guide": target.pncc}


def feather_mask(mask: np.ndarray, width_fraction: float) -> np.ndarray:
    """Return weights that rise smoothly from 0 at the edge of `mask` or of the crop to 1 inside.

    `width_fraction` is the width of the transition, as a fraction of the crop size.
    """
    edge_distance = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    ramp = ((edge_distance - 1) / (width_fraction * len(mask))).clip(0, 1)
    return ramp * ramp * (3 - 2 * ramp)


def dilate_mask(mask: np.ndarray, radius: float) -> np.ndarray:
    return compute_distance_map(mask) <= radius


def compute_distance_map(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5)


def to_tensors(images: ImageInputs) -> dict[str, Tensor]:
    return {
        name: torch.from_numpy(np.atleast_3d(np.ascontiguousarray(image, np.float32))).permute(2, 0, 1)
        for name, image in images.items()
    }


def to_image(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.detach().float().clamp(0, 1).permute(1, 2, 0).cpu().numpy())


def to_uint8(image: np.ndarray) -> np.ndarray:
    return (image.clip(0, 1) * 255).round().astype(np.uint8)
