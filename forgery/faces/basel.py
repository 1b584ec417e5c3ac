"""The Basel face model in 3DDFA_V2's file format, with parameters regressed by that network."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from forgery.errors import UserError
from forgery.faces.morphable import FaceModel, FaceParameters, Pose, label_regions
from forgery.faces.tddfa import INPUT_SIZE, Tddfa, compute_landmark_window
from forgery.hub.assets import TDDFA_STATISTICS, read_array_pickle

SHAPE_COUNT, EXPRESSION_COUNT = 40, 10


class BaselRegressor:
    def __init__(self, config_directory: Path) -> None:
        """Load the model from `config_directory`, which is 3DDFA_V2's `configs` directory."""
        try:
            arrays, triangles = (
                read_array_pickle(config_directory / name) for name in ("bfm_noneck_v3.pkl", "tri.pkl")
            )
            mean = arrays["u"].reshape(-1, 3).astype(np.float32)
            landmarks = arrays["keypoints"].ravel()[::3].astype(int) // 3
            identity, expression = (
                np.ascontiguousarray(arrays[name][:, :count].T, np.float32).reshape(count, -1, 3)
                for name, count in [("w_shp", SHAPE_COUNT), ("w_exp", EXPRESSION_COUNT)]
            )
            self.origin = mean[landmarks[[2, 14]]].mean(axis=0)
            regions = label_regions(mean, landmarks)
        except (OSError, LookupError, ValueError, TypeError) as error:
            raise UserError(
                f"Expected 3DDFA_V2's bfm_noneck_v3.pkl and tri.pkl in face_model={config_directory}: {error}"
            ) from error
        expression_names = [f"basel_{index}" for index in range(EXPRESSION_COUNT)]
        fill_triangles = np.zeros(triangles.shape[1], bool)
        self.model = FaceModel(
            mean - self.origin,
            identity,
            expression,
            expression_names,
            triangles.T.astype(np.int32),
            fill_triangles,
            landmarks,
            regions,
        )
        self.model.validate_arrays(config_directory)

    def __call__(
        self, images: Sequence[np.ndarray], landmarks: Sequence[np.ndarray], identity: np.ndarray | None = None
    ) -> list[FaceParameters]:
        windows = [compute_landmark_window(points) for points in landmarks]
        network, statistics = self._network_and_statistics
        values = network.predict_batch(images, windows)[1] * statistics["std"] + statistics["mean"]
        faces = [self.decode_parameters(row, window) for row, window in zip(values, windows, strict=True)]
        shared_identity = np.mean([face.identity for face in faces], axis=0) if identity is None else identity
        return [replace(face, identity=shared_identity) for face in faces]

    def decode_parameters(self, values: np.ndarray, window: np.ndarray) -> FaceParameters:
        """Convert the network's 62 `values` for `window` to parameters in image coordinates.

        The affine camera is replaced by the nearest similarity transform.
        """
        camera = values[:12].reshape(3, 4).astype(float)
        window_scale = (window[2] - window[0]) / INPUT_SIZE
        u, singular_values, vh = np.linalg.svd(camera[:2, :3], full_matrices=False)
        rotation_rows = u @ vh
        x, y = camera[:2] @ np.append(self.origin, 1)
        translation = window[:2] + window_scale * np.array([x - 1, INPUT_SIZE - y])
        pose = Pose.from_matrix(
            window_scale * singular_values.mean(), translation, np.vstack([rotation_rows, np.cross(*rotation_rows)])
        )
        return FaceParameters(pose, values[12 : 12 + SHAPE_COUNT], values[12 + SHAPE_COUNT :])

    @cached_property
    def _network_and_statistics(self) -> tuple[Tddfa, dict[str, np.ndarray]]:
        return Tddfa(), read_array_pickle(TDDFA_STATISTICS.fetch())
