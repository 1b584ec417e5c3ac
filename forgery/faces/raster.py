"""A z-buffer rasteriser (Eq. 3 of the generation paper)."""

from typing import NamedTuple

import numba
import numpy as np


class Raster(NamedTuple):
    triangle: np.ndarray  # (H, W) the index of the nearest triangle, -1 where there is none
    depth: np.ndarray  # (H, W) larger is nearer, -inf where there is no triangle
    values: np.ndarray  # (H, W, C) the vertices' values, interpolated; 0 where there is no triangle


def rasterise_mesh(
    vertices: np.ndarray, triangles: np.ndarray, values: np.ndarray, size: int, planar: bool = False
) -> Raster:
    """Interpolate the per-vertex `values` over `triangles` in a `size` × `size` image.

    `vertices` is (V, 3): x and y in pixels, and depth. Pixel (row, column) is sampled at (column + 0.5, row + 0.5).
    With `planar`, each output channel is contiguous in memory.
    """
    arrays = np.ascontiguousarray(vertices, np.float64), np.ascontiguousarray(triangles, np.int32)
    shape = (values.shape[1], size, size) if planar else (size, size, values.shape[1])
    image = np.moveaxis(np.zeros(shape, np.float32), 0 if planar else 2, 2)
    return Raster(*_rasterise_triangles(*arrays, np.ascontiguousarray(values, np.float32), image), image)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _rasterise_triangles(
    vertices: np.ndarray, triangles: np.ndarray, values: np.ndarray, image: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    size = len(image)
    nearest_triangle = np.full((size, size), -1, np.int32)
    depth = np.full((size, size), -np.inf, np.float32)
    for index in range(len(triangles)):
        a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        ax, ay, bx, by = vertices[a, 0] - 0.5, vertices[a, 1] - 0.5, vertices[b, 0] - 0.5, vertices[b, 1] - 0.5
        cx, cy = vertices[c, 0] - 0.5, vertices[c, 1] - 0.5
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if area == 0 or not np.isfinite(area):
            continue
        left, right = _compute_pixel_range(min(ax, bx, cx), max(ax, bx, cx), size)
        top, bottom = _compute_pixel_range(min(ay, by, cy), max(ay, by, cy), size)
        inverse_area = 1 / area
        for y in range(top, bottom):
            for x in range(left, right):
                # Adjacent triangles compute a shared edge from the same products, so one always covers the pixel.
                wa = ((bx - x) * (cy - y) - (by - y) * (cx - x)) * inverse_area
                wb = ((cx - x) * (ay - y) - (cy - y) * (ax - x)) * inverse_area
                wc = ((ax - x) * (by - y) - (ay - y) * (bx - x)) * inverse_area
                if min(wa, wb, wc) < 0:
                    continue
                z = wa * vertices[a, 2] + wb * vertices[b, 2] + wc * vertices[c, 2]
                if z > depth[y, x]:
                    depth[y, x], nearest_triangle[y, x] = z, index
                    for channel in range(values.shape[1]):
                        image[y, x, channel] = (
                            wa * values[a, channel] + wb * values[b, channel] + wc * values[c, channel]
                        )
    return nearest_triangle, depth


@numba.njit(cache=True, inline="always")
def _compute_pixel_range(low: float, high: float, size: int) -> tuple[int, int]:
    return int(np.ceil(min(max(low, 0.0), size))), int(np.floor(max(min(high, size - 1.0), -1.0))) + 1
