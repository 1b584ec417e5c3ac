import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import Delaunay

from forgery.faces.raster import rasterise_mesh

SIZE = 12
SEEDS = st.integers(0, 2**32 - 1)


def rasterise_brute_force(vertices, triangles, values):
    """Solve for the barycentric weights of every pixel in every triangle."""
    nearest, depth, image = np.full((SIZE, SIZE), -1), np.full((SIZE, SIZE), -np.inf), np.zeros((SIZE, SIZE, 2))
    for index, corners in enumerate(triangles):
        matrix = np.vstack([vertices[corners, :2].T, np.ones(3)])
        if not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix) < 3:
            continue
        for y, x in np.ndindex(SIZE, SIZE):
            weights = np.linalg.solve(matrix, [x + 0.5, y + 0.5, 1])
            if weights.min() >= 0 and weights @ vertices[corners, 2] > depth[y, x] + 1e-5:
                nearest[y, x] = index
                depth[y, x] = weights @ vertices[corners, 2]
                image[y, x] = weights @ values[corners]
    return nearest, depth, image


@given(SEEDS)
def test_rasteriser_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    vertices, values = rng.uniform(-SIZE, 2 * SIZE, (24, 3)), rng.random((24, 2))
    vertices[0:3, 0] += 1e12  # outside the image
    vertices[3:6, 1] = 4.5  # a degenerate triangle through pixel centres
    vertices[7] = vertices[6]
    vertices[9, 0] = rng.choice([np.nan, np.inf])
    triangles = np.r_[np.arange(24).reshape(8, 3), [[12, 12, 12]]]
    raster = rasterise_mesh(vertices, triangles, values, SIZE)
    nearest, depth, image = rasterise_brute_force(vertices, triangles, values)
    assert np.array_equal(raster.triangle, nearest)
    assert np.allclose(raster.depth, depth, atol=1e-4)
    assert np.allclose(raster.values, image, atol=1e-5)


@given(SEEDS, st.sampled_from([0.5, 0.1, 1 / 3]))
def test_watertight_mesh_covers_every_pixel(seed, grid_spacing):
    """Vertices on a grid put many edges exactly through pixel centres."""
    interior_points = np.random.default_rng(seed).integers(0, SIZE / grid_spacing, (40, 2)) * grid_spacing
    points = np.r_[interior_points, [[-1, -1], [-1, SIZE + 1], [SIZE + 1, -1], [SIZE + 1, SIZE + 1]]]
    raster = rasterise_mesh(np.c_[points, np.zeros(44)], Delaunay(points).simplices, np.ones((44, 1)), SIZE)
    assert np.allclose(raster.values, 1)
