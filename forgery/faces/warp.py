"""Image warping along the face mesh, from one set of face parameters to another."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import cv2
import numba
import numpy as np
from scipy.interpolate import RBFInterpolator

from forgery.faces.morphable import FaceModel, FaceParameters
from forgery.faces.raster import rasterise_mesh
from forgery.faces.reconstruct import ReconstructedFace

RAY_COUNT = 24
# The ratios of source to target normal z components at which a source pixel gets weight 0 and weight 1.
ForeshorteningRange = tuple[float, float]


class _Texture(NamedTuple):
    """The per-source data of a warp, cached across a video's frames and a face's fakes."""

    projections: np.ndarray  # (V, 8) `_project_with_normals` of each vertex and of its mirror image
    skin: np.ndarray
    blur: np.ndarray


_TEXTURE_CACHE: WeakKeyDictionary[ReconstructedFace, _Texture] = WeakKeyDictionary()


def _get_texture(model: FaceModel, source: ReconstructedFace) -> _Texture:
    if (cached := _TEXTURE_CACHE.get(source)) is not None:
        return cached
    size = len(source.image)
    projection = _project_with_normals(model, source.parameters)
    projection[:, :2] -= 0.5  # OpenCV's coordinates are pixel centres
    # The fit is not pixel-accurate, so erode the mask to keep background pixels off the cheek.
    eroded_mask = cv2.erode(source.rendering.mask.view(np.uint8), np.ones((2 * (size // 64) + 1,) * 2))
    skin = cv2.copyTo(
        source.image.astype(np.float32, copy=False), eroded_mask, blur_masked(source.image, eroded_mask, size / 64)
    )
    blur = blur_masked(source.image, eroded_mask * source.rendering.skin, size / 16)
    return _TEXTURE_CACHE.setdefault(
        source, _Texture(np.hstack([projection, projection[model.mirror_indices]]), skin, blur)
    )


def warp_face(
    model: FaceModel,
    source: ReconstructedFace,
    target: FaceParameters,
    foreshortening_range: ForeshorteningRange = (0.3, 0.7),
) -> np.ndarray:
    """Return `source`'s skin in the `target` geometry as (H, W, 4): RGB and visibility.

    Pixels that are occluded or foreshortened in `source` come from its mirrored side or, failing that, from a blur.
    """
    size = len(source.image)
    texture = _get_texture(model, source)
    target_projection = _project_with_normals(model, target)
    raster = rasterise_mesh(
        target_projection[:, :3],
        model.triangles,
        np.hstack([texture.projections, target_projection[:, 3:]]),
        size,
        planar=True,
    )
    warped = np.zeros((size, size, 4), np.float32)
    left, top, width, height = cv2.boundingRect((raster.triangle >= 0).view(np.uint8))
    if not width:
        return warped
    radius = size // 24 + 2  # of the blur below
    roi = np.s_[max(top - radius, 0) : top + height + radius, max(left - radius, 0) : left + width + radius]
    values, triangle = np.moveaxis(raster.values[roi], 2, 0), raster.triangle[roi]
    is_fill, is_face = model.fill_triangles.take(triangle), triangle >= 0
    depth_tolerance = float(0.08 * source.parameters.pose.scale * np.ptp(model.mean[:, 0]))

    def sample_image(image: np.ndarray, projection: np.ndarray, interpolation: int) -> np.ndarray:
        return cv2.remap(image, projection[0], projection[1], interpolation, borderMode=cv2.BORDER_REPLICATE)

    direct, mirrored = values[:4], values[4:8]
    target_normal_z = np.abs(values[8]) + 0.1
    colour = sample_image(texture.blur, direct, cv2.INTER_LINEAR)
    visibility = np.zeros(is_face.shape, np.float32)
    for projection, max_visibility in [(mirrored, 0.5), (direct, 1)]:
        is_visible = (
            projection[2] > sample_image(source.rendering.depth, projection, cv2.INTER_NEAREST) - depth_tolerance
        )
        foreshortening_weight = (
            ((projection[3] + 0.1) / target_normal_z - foreshortening_range[0])
            / (foreshortening_range[1] - foreshortening_range[0])
        ).clip(0, 1)
        weight = cv2.GaussianBlur(
            np.maximum(np.maximum(foreshortening_weight, is_fill) * is_visible, ~is_face), (0, 0), size / 96
        )
        _blend_in_place(colour, sample_image(texture.skin, projection, cv2.INTER_CUBIC), weight)
        visibility += weight * (max_visibility - visibility)
    result = _premultiply_alpha(colour, is_face.astype(np.float32))
    result[..., 3] *= visibility
    result.clip(0, 1, out=warped[roi])
    return warped


@numba.njit(cache=True, nogil=True)
def _blend_in_place(image: np.ndarray, overlay: np.ndarray, weight: np.ndarray) -> None:
    """Move RGB `image` towards `overlay` by the (H, W) `weight`. NumPy is slow to broadcast over three channels."""
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            for channel in range(3):
                image[y, x, channel] += weight[y, x] * (overlay[y, x, channel] - image[y, x, channel])


@numba.njit(cache=True, nogil=True)
def _premultiply_alpha(image: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Return (H, W, 4): RGB `image` multiplied by `alpha`, and `alpha`."""
    result = np.empty((alpha.shape[0], alpha.shape[1], 4), np.float32)
    for y in range(alpha.shape[0]):
        for x in range(alpha.shape[1]):
            result[y, x, 3] = alpha[y, x]
            for channel in range(3):
                result[y, x, channel] = image[y, x, channel] * alpha[y, x]
    return result


def _project_with_normals(model: FaceModel, face: FaceParameters) -> np.ndarray:
    """Return (V, 4): each vertex's image position and depth, and the z component of its normal."""
    shape = model.compute_shape(face)
    return np.c_[face.pose.project_points(shape), model.compute_normals(shape) @ face.pose.rotation[2]]


def blur_masked(image: np.ndarray, mask: np.ndarray, sigma: float) -> np.ndarray:
    """Blur only the pixels of `image` in `mask`. Far from the mask, the result tends to their mean."""
    if image.shape != (*mask.shape, 3):
        raise ValueError(f"Expected an RGB image of the size of mask, {mask.shape}, but got the shape {image.shape}.")
    size = mask.shape[::-1]
    weights = _premultiply_alpha(np.ascontiguousarray(image, np.float32), np.ascontiguousarray(mask, np.float32))
    downscale_factor = 2 ** max(int(np.log2(sigma / 2)), 0)  # a wide blur is as accurate at a lower resolution
    downscaled = cv2.resize(
        weights, (size[0] // downscale_factor, size[1] // downscale_factor), interpolation=cv2.INTER_AREA
    )
    blurred = cv2.GaussianBlur(downscaled, (0, 0), sigma / downscale_factor) + 1e-3 * np.array(
        cv2.mean(downscaled), np.float32
    )
    return cv2.resize(blurred[..., :3] / (blurred[..., 3:] + 1e-12), size)


def compute_mesh_flow(model: FaceModel, source: FaceParameters, target: FaceParameters, size: int) -> np.ndarray:
    """Return (H, W, 2) sampling offsets that warp a face from `source` to slightly different `target` parameters."""
    source_vertices, target_vertices = model.project_vertices(source), model.project_vertices(target)
    return rasterise_mesh(target_vertices, model.triangles, (source_vertices - target_vertices)[:, :2], size).values


def compute_outline_flow(source_mask: np.ndarray, target_mask: np.ndarray) -> np.ndarray:
    """Return (H, W, 2) sampling offsets that move the outline of `source_mask` to that of `target_mask`.

    They fade to zero at the crop's border, so hair, ears and neck follow a rotating face without a seam.
    """
    size = len(source_mask)
    border_coordinates = np.linspace(0, size - 1, 6)
    border_points = np.array([(x, y) for x in border_coordinates for y in border_coordinates if {x, y} & {0, size - 1}])
    source_outline, target_outline = _compute_outline(source_mask), _compute_outline(target_mask)
    field = RBFInterpolator(
        np.r_[target_outline, border_points], np.r_[source_outline - target_outline, 0 * border_points], smoothing=size
    )
    grid = (np.mgrid[:32, :32][::-1].reshape(2, -1).T + 0.5) * size / 32 - 0.5
    fade = (np.minimum(np.arange(size), np.arange(size)[::-1]) * 16 / size).clip(max=1)
    flow = cv2.resize(field(grid).reshape(32, 32, 2), (size, size), interpolation=cv2.INTER_CUBIC)
    return (flow * np.outer(fade, fade)[..., None]).astype(np.float32)


def _compute_outline(mask: np.ndarray) -> np.ndarray:
    """Return `RAY_COUNT` outline points of `mask`, computed from sector areas, which are stable across frames."""
    pixels = np.argwhere(mask) @ [1j, 1]
    centre = pixels.mean()
    sector = np.angle(pixels - centre) / (2 * np.pi) * RAY_COUNT % RAY_COUNT
    area = np.bincount(sector.astype(int) % RAY_COUNT, minlength=RAY_COUNT)
    outline = centre + np.sqrt(area * RAY_COUNT / np.pi) * np.exp(2j * np.pi * (np.arange(RAY_COUNT) + 0.5) / RAY_COUNT)
    return np.c_[outline.real, outline.imag]


def apply_flow(image: np.ndarray, flow: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    return cv2.remap(image, flow, None, interpolation | cv2.WARP_RELATIVE_MAP, borderMode=cv2.BORDER_REPLICATE)
