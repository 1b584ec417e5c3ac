"""Benchmark the rasteriser against OpenCV (painter's algorithm), and the landmark fit against SciPy's solver."""

import os
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import least_squares

from benchmarks.timing import compare_durations, pin_to_one_core
from forgery.faces import fit
from forgery.faces.morphable import EMBEDDED_MODEL_PATH, FaceModel, FaceParameters, Pose
from forgery.faces.raster import rasterise_mesh


def draw_opencv_polygons(vertices: np.ndarray, model: FaceModel) -> None:
    canvas, corners = np.zeros((256, 256, 3), np.float32), vertices[model.triangles]
    colours, points = model.ncc[model.triangles].mean(axis=1).tolist(), corners[..., :2].astype(np.int32)
    for index in corners[..., 2].mean(axis=1).argsort():
        cv2.fillConvexPoly(canvas, points[index], colours[index])


def fit_with_scipy(fitter: fit.LandmarkFitter, points: np.ndarray) -> None:
    identity_count, expression_count = fitter.identity_count, fitter.expression_count

    def compute_residuals(x: np.ndarray) -> np.ndarray:
        projected = Pose(x[0], x[1:3], *x[3:6]).project_points(fitter.mean + fitter.bases @ x[6:])[:, :2]
        return np.r_[
            fitter.weights @ (projected - points).ravel() / x[0],
            x[6 : 6 + identity_count],
            x[6 + identity_count :] * fit.EXPRESSION_RIDGE**0.5,
        ]

    bounds = (
        np.r_[np.full(6 + identity_count, -np.inf), np.zeros(expression_count)],
        np.r_[np.full(6 + identity_count, np.inf), np.ones(expression_count)],
    )
    least_squares(
        compute_residuals,
        np.r_[10, 128, 128, np.full(3 + identity_count + expression_count, 0.01)],
        bounds=bounds,
        ftol=1e-3,
    )


def main() -> None:
    files = [EMBEDDED_MODEL_PATH, Path(os.environ.get("FORGERY_ASSETS", ""), "ict_face.npz")]
    for path in filter(Path.is_file, files):
        model, rng = FaceModel.load(path), np.random.default_rng(0)
        pose = Pose(200 / np.ptp(model.mean[:, 1]), np.array([128, 128]), yaw=20)
        face = FaceParameters(pose, rng.normal(size=len(model.identity)), 0.2 * rng.random(len(model.expression)))
        vertices, points, fitter = (
            model.project_vertices(face),
            model.project_landmarks(face),
            fit.LandmarkFitter(model),
        )
        draw = partial(rasterise_mesh, vertices, model.triangles, model.ncc, 256)
        with pin_to_one_core():
            compare_durations(
                f"{path.name}, {len(model.triangles)} triangles at 256 px",
                draw,
                partial(draw_opencv_polygons, vertices, model),
                30,
            )
            compare_durations(
                f"{path.name}, one fit", partial(fitter, [points]), partial(fit_with_scipy, fitter, points), 5
            )
