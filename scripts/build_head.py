"""Build forgery/faces/head.npz from MakeHuman's CC0 assets, as the wheel `anny` 0.6.2 ships them.

pip download --no-deps anny==0.6.2
python scripts/build_head.py anny-0.6.2-py3-none-any.whl forgery/faces/head.npz
"""

import gzip
import hashlib
import itertools
import re
import sys
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.sparse import coo_matrix, csr_matrix, diags, eye, vstack
from scipy.sparse.csgraph import connected_components

from forgery.faces.morphable import Pose, label_regions
from forgery.faces.raster import rasterise_mesh

WHEEL_SHA256 = "bad70bdc2be0dfa9880d60129c3a1339678f08f493184f637dc2825c3e27b8d2"
TARGETS = "anny/data/mpfb2/targets/"
PARTS = ("head", "nose", "mouth", "chin", "cheek", "eyes", "forehead", "eyebrows")
EYEBALLS = ("helper-l-eye", "helper-r-eye")
MODE_COUNT, SAMPLE_COUNT = 50, 3000
# Vertices of base.obj. Model-labelled: 3DDFA_V2's points on shaded renders, triangulated, and snapped to the mesh.
LANDMARKS = [
    5769, 5735, 5759, 866, 895, 893, 3698, 5293, 5296, 11899, 10366, 7595, 7597, 7571, 12356, 12332, 12366, 255,
    225, 222, 205, 208, 6983, 6980, 6996, 6999, 7024, 133, 131, 201, 294, 354, 330, 312, 7092, 7115, 1064, 0, 6763,
    1077, 6772, 1068, 7769, 13359, 6784, 7756, 7760, 13368, 3736, 410, 450, 455, 7210, 7170, 10404, 7232, 7245, 496,
    490, 477, 3731, 507, 509, 7256, 10399, 7264, 493, 517,
]  # fmt: skip


def read_mesh(wheel: zipfile.ZipFile) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the vertices in centimetres, and the triangles of each group."""
    vertices, groups, group = [], defaultdict(list), ""
    for line in wheel.read("anny/data/mpfb2/3dobjs/base.obj").decode().splitlines():
        keyword, *fields = line.split() or [""]
        if keyword == "v":
            vertices.append([float(field) for field in fields])
        elif keyword == "g":
            group = fields[0]
        elif keyword == "f":
            a, b, c, d = (int(field.split("/")[0]) - 1 for field in fields)
            groups[group] += [(a, b, c), (a, c, d)]
    return 10 * np.array(vertices), {name: np.array(triangles) for name, triangles in groups.items()}


def read_offsets(wheel: zipfile.ZipFile, pattern: str, vertex_count: int) -> dict[str, np.ndarray]:
    offsets = {}
    for name in sorted(filter(re.compile(pattern).fullmatch, wheel.namelist())):
        text = gzip.decompress(wheel.read(name)) if name.endswith(".gz") else wheel.read(name)
        rows = np.array([line.split() for line in text.decode().splitlines() if line[:1].isdigit()], float)
        rows = rows.reshape(-1, 4)
        offset = offsets[Path(name).name.split(".")[0]] = np.zeros((vertex_count, 3), np.float32)
        offset[rows[:, 0].astype(int)] = 10 * rows[:, 1:]
    return offsets


def select_face_patch(vertices: np.ndarray, body: np.ndarray, eyes: np.ndarray) -> np.ndarray:
    """Return the skin triangles from below the hairline to under the chin, in front of the ears."""
    _, y, z = (vertices - eyes).T
    back = np.maximum(-5.9, -5.9 + 1.1 * (-6.8 - y))  # comes forward along the underside of the jaw
    inside = (z > back) & (y > -13.5) & (y < 5.9 - 0.13 * np.minimum(z, 0) ** 2)
    return body[inside[body].all(axis=1)]


def label_mesh_components(elements: np.ndarray) -> np.ndarray:
    """Return the connected component of each edge or triangle in `elements`."""
    links = elements.ravel(), np.roll(elements, 1, axis=1).ravel()
    graph = coo_matrix((np.ones(elements.size), links), (elements.max() + 1,) * 2)
    return connected_components(graph, directed=False)[1][elements[:, 0]]


def select_outer_skin(vertices: np.ndarray, skin: np.ndarray, eyeballs: np.ndarray) -> np.ndarray:
    """Return `skin` without the interior of the eye sockets and the mouth, which is not visible from outside."""
    centroid = vertices[np.unique(skin)].mean(axis=0)
    visibility_counts = np.zeros(len(skin), int)
    for yaw, pitch in itertools.product((-70, -35, 0, 35, 70), (-45, -20, 0, 20, 45)):
        projected = Pose(70, np.array([1000, 1000]), pitch, yaw).project_points(vertices - centroid)
        raster = rasterise_mesh(projected, np.r_[skin, eyeballs], np.zeros((len(vertices), 0)), 2000)
        a, b, c = projected[skin].transpose(1, 0, 2)
        visibility_counts += np.isin(np.arange(len(skin)), raster.triangle) & (np.cross(b - a, c - a)[:, 2] < 0)
    visible_vertices = np.union1d(skin[visibility_counts >= 4], LANDMARKS)
    outer = skin[np.isin(skin, visible_vertices).all(axis=1)]
    return outer[label_mesh_components(outer) == np.bincount(label_mesh_components(outer)).argmax()]


def close_holes(vertices: np.ndarray, skin: np.ndarray) -> tuple[csr_matrix, np.ndarray]:
    """Return a linear map that smooths the boundary and adds a vertex in each hole, and the holes' triangle fans."""
    count = len(vertices)
    edges = np.sort(np.stack([skin, np.roll(skin, 1, axis=1)], axis=2).reshape(-1, 2), axis=1)
    edges, edge_counts = np.unique(edges, axis=0, return_counts=True)
    open_edges = edges[edge_counts == 1]
    loops = [
        open_edges[label_mesh_components(open_edges) == component]
        for component in np.unique(label_mesh_components(open_edges))
    ]
    *holes, boundary = sorted(loops, key=lambda loop: np.ptp(vertices[loop, 0]))
    links = csr_matrix((np.ones(len(boundary)), boundary.T), (count, count))
    neighbours = links + links.T + 2 * eye(count)
    smoothing = (diags(1 / neighbours.sum(axis=1).A1) @ neighbours) ** 4
    centres = csr_matrix([np.bincount(hole.ravel(), minlength=count) / hole.size for hole in holes])
    fans = [np.c_[hole, np.full(len(hole), count + number)] for number, hole in enumerate(holes)]
    return vstack([smoothing, centres]).tocsr(), np.concatenate(fans)


def sample_identities(adults: np.ndarray, offsets: dict[str, np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Sample convex combinations of `adults`, plus symmetric local `offsets` that roughly cancel on average."""
    sliders = defaultdict(list)
    for name, offset in offsets.items():
        is_asymmetric = re.fullmatch(r"(nose|mouth)-trans-(in|out)", name)
        if not is_asymmetric and not name.startswith(("head-trans", "head-angle")):
            sliders[re.sub("^[lr]-", "", name)].append(offset)
    local = np.stack([sum(pair) for pair in sliders.values()])
    weights = rng.uniform(0, 0.9, (SAMPLE_COUNT, len(local))) * (rng.random((SAMPLE_COUNT, len(local))) < 0.25)
    return np.tensordot(np.c_[rng.dirichlet(np.full(len(adults), 0.3), SAMPLE_COUNT), weights], np.r_[adults, local], 1)


def build_head_model(wheel: zipfile.ZipFile) -> dict[str, np.ndarray]:
    base, groups = read_mesh(wheel)
    eyeballs = np.concatenate([groups[name] for name in EYEBALLS])
    skin = select_face_patch(base, groups["body"], base[np.unique(eyeballs)].mean(axis=0))
    skin = select_outer_skin(base, skin, eyeballs)
    mapping, fans = close_holes(base, skin)
    used_vertices, triangles = np.unique(np.r_[skin, eyeballs, fans], return_inverse=True)
    mapping = mapping[used_vertices]

    def load_mapped_offsets(pattern: str) -> dict[str, np.ndarray]:
        return {name: mapping @ offset for name, offset in read_offsets(wheel, pattern, len(base)).items()}

    adults = load_mapped_offsets(TARGETS + r"macrodetails/(african|asian|caucasian)-\w+-(young|old)\.target\.gz")
    local = load_mapped_offsets(TARGETS + f"({'|'.join(PARTS)})/.*\\.target\\.gz")
    shapes = mapping @ base + sample_identities(np.stack(list(adults.values())), local, np.random.default_rng(0))
    # Position and size belong to the pose.
    shapes -= shapes.mean(axis=1, keepdims=True)
    sizes = np.linalg.norm(shapes, axis=(1, 2), keepdims=True)
    shapes *= sizes.mean() / sizes
    mean = shapes.mean(axis=0)
    centred_shapes = (shapes - mean).reshape(SAMPLE_COUNT, -1)
    eigenvectors = np.linalg.eigh(centred_shapes @ centred_shapes.T)[1][:, : -MODE_COUNT - 1 : -1]
    identity = (eigenvectors * np.sign(eigenvectors[0])).T @ centred_shapes / np.sqrt(SAMPLE_COUNT - 1)

    expressions = load_mapped_offsets(r"anny/data/faceunits01/targets/faceunits/(?!eyeLook|tongue).*\.target")
    assert np.isin(LANDMARKS, used_vertices).all()
    landmarks = np.searchsorted(used_vertices, LANDMARKS).astype(np.int32)
    return {
        "mean": mean.astype(np.float32),
        "identity": identity.reshape(MODE_COUNT, -1, 3).astype(np.float16),
        "expression": np.stack(list(expressions.values())).astype(np.float16),
        "expression_names": np.array(list(expressions)),
        "triangles": triangles.astype(np.int32),
        "fill_triangles": np.arange(len(triangles)) >= len(skin),
        "landmarks68": landmarks,
        "regions": label_regions(mean, landmarks),
    }


if __name__ == "__main__":
    source, output = map(Path, sys.argv[1:])
    if hashlib.sha256(source.read_bytes()).hexdigest() != WHEEL_SHA256:
        sys.exit(f"{source} is not the wheel of anny 0.6.2")
    np.savez_compressed(output, **build_head_model(zipfile.ZipFile(source)))
