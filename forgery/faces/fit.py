"""Pose, identity and expression from 68 landmarks, by Gauss-Newton steps on a ridge objective."""

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.transform import Rotation

from forgery.faces import landmark_indices
from forgery.faces.morphable import FaceModel, FaceParameters, Pose

ITERATION_COUNT = 4
LANDMARK_NOISE = 0.02  # as a fraction of the outer-eye distance
LANDMARK_WEIGHTS = np.r_[np.full(17, 0.4), np.full(10, 0.7), np.ones(41)]  # jaw and brows are the least certain
EXPRESSION_RIDGE = 1 / 0.6**2  # weak, so that a smile is not fitted as a wide mouth
FEATURE_WEIGHT, OPENING_WEIGHT = 2, 6  # for precise eye and lip landmarks, and for their openings
FLIP_Y = np.array([1.0, -1.0])


@dataclass
class _FrameState:
    """One frame's landmarks, with y up, and its per-frame parameters."""

    points: np.ndarray
    scale: float
    rotation: np.ndarray
    translation: np.ndarray
    expression: np.ndarray
    is_free: np.ndarray  # boolean mask of the expression weights that are not at a bound


class LandmarkFitter:
    def __init__(self, model: FaceModel, has_precise_openings: bool = False) -> None:
        self.model = model
        self.mean = model.mean[model.landmarks68].astype(float)
        bases = np.concatenate([model.identity[:, model.landmarks68], model.expression[:, model.landmarks68]])
        self.bases = np.ascontiguousarray(bases.transpose(1, 2, 0), float)  # (68, 3, K + E)
        self.identity_count, self.expression_count = len(model.identity), len(model.expression)
        eye_distance = np.linalg.norm(self.mean[45] - self.mean[36])
        rows = np.diag(LANDMARK_WEIGHTS)
        self.eyelid_terms: list[int] = []
        if has_precise_openings:
            self.mean[landmark_indices.LIP_GAP[0], 1] = (
                self.mean[landmark_indices.LIP_GAP[1], 1] + landmark_indices.CLOSED_LIPS * eye_distance
            )
            lip_rows, eyelid_rows = (
                OPENING_WEIGHT * (rows[upper] - rows[lower])
                for upper, lower in (landmark_indices.LIP_GAP, landmark_indices.LIDS)
            )
            rows = np.r_[rows[:36], FEATURE_WEIGHT * rows[36:], lip_rows, eyelid_rows]
            self.eyelid_terms = list(range(-2 * len(eyelid_rows), 0))
        # Maps the errors of the 136 coordinates to the residuals of the objective.
        self.weights = csr_array(np.kron(rows, np.eye(2)) / (LANDMARK_NOISE * eye_distance))

    def __call__(self, frames: Sequence[np.ndarray], identity: np.ndarray | None = None) -> list[FaceParameters]:
        """Fit `frames` of one identity, each (68, 2) in pixels. The shared `identity` is fitted if it is None."""
        states = [self._initialise_state(points * FLIP_Y) for points in frames]
        shared_identity = np.zeros(self.identity_count) if identity is None else identity
        for _ in range(ITERATION_COUNT):
            systems = [self._linearise_objective(state, shared_identity) for state in states]
            if identity is None:
                shared_identity = self._solve_identity(states, systems)
            for state, system in zip(states, systems, strict=True):
                self._update_state(state, shared_identity, *system)
        return [
            FaceParameters(
                Pose.from_matrix(state.scale, state.translation * FLIP_Y, state.rotation),
                shared_identity,
                state.expression,
            )
            for state in states
        ]

    def _initialise_state(self, points: np.ndarray) -> _FrameState:
        """Initialise the pose with the scaled rotation nearest to the least-squares affine camera."""
        affine = np.linalg.lstsq(np.c_[self.mean, np.ones(68)], points, rcond=None)[0]
        u, singular_values, vh = np.linalg.svd(affine[:3].T, full_matrices=False)
        rows = u @ vh
        neutral_expression = np.zeros(self.expression_count)
        return _FrameState(
            points,
            singular_values.mean(),
            np.vstack([rows, np.cross(*rows)]),
            affine[3],
            neutral_expression,
            neutral_expression == 0,
        )

    def _linearise_objective(self, state: _FrameState, identity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the system [bases, target] with the pose eliminated, and the matrix that gives the pose step."""
        x, y, z = state.rotation @ (self.mean + self.bases @ np.r_[identity, state.expression]).T
        zeros, ones = np.zeros(68), np.ones(68)
        # The Jacobian of x and y with respect to three small rotations, the scale and the translation.
        pose_jacobian = (
            np.array([[zeros, z, -y, x, ones, zeros], [-z, zeros, x, y, zeros, ones]])
            .transpose(2, 0, 1)
            .reshape(136, 6)
        )
        target = (state.points - state.translation) / state.scale - self.mean @ state.rotation[:2].T
        system = self.weights @ np.c_[(state.rotation[:2] @ self.bases).reshape(136, -1), target.ravel()]
        system[self.eyelid_terms, : self.identity_count] = 0  # otherwise a blink is fitted as narrow eyes
        pose_jacobian = self.weights @ pose_jacobian
        pose_step = np.linalg.solve(pose_jacobian.T @ pose_jacobian, pose_jacobian.T @ system)
        return system - pose_jacobian @ pose_step, pose_step

    def _solve_identity(self, states: list[_FrameState], systems: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """Solve for the identity weights, after eliminating each frame's free expression weights."""
        identity_count = self.identity_count
        normal_equations = np.eye(identity_count, identity_count + 1)
        for state, (system, _) in zip(states, systems, strict=True):
            expressions = system[:, identity_count:-1]
            free_expressions = expressions[:, state.is_free]
            identity_system = np.c_[
                system[:, :identity_count], system[:, -1] - expressions @ (state.expression * ~state.is_free)
            ]
            expression_solution = np.linalg.solve(
                free_expressions.T @ free_expressions + EXPRESSION_RIDGE * np.eye(free_expressions.shape[1]),
                free_expressions.T @ identity_system,
            )
            # Frames of one identity share the landmark model's bias, so they are not independent observations.
            normal_equations += (
                identity_system[:, :identity_count].T
                @ (identity_system - free_expressions @ expression_solution)
                / len(states) ** 0.5
            )
        return np.linalg.solve(normal_equations[:, :identity_count], normal_equations[:, identity_count])

    def _update_state(
        self, state: _FrameState, identity: np.ndarray, system: np.ndarray, pose_step: np.ndarray
    ) -> None:
        expressions = system[:, self.identity_count : -1]
        target = system[:, -1] - system[:, : self.identity_count] @ identity
        normal_matrix = expressions.T @ expressions + EXPRESSION_RIDGE * np.eye(self.expression_count)
        state.expression = _solve_in_unit_box(normal_matrix, expressions.T @ target, state.expression.copy())
        state.is_free = (state.expression > 0) & (state.expression < 1)
        step = pose_step @ np.r_[-identity, -state.expression, 1]
        state.rotation = Rotation.from_rotvec(step[:3]).as_matrix() @ state.rotation
        state.translation = state.translation + state.scale * step[4:]
        state.scale *= np.exp(step[3])


@numba.njit(cache=True)
def _solve_in_unit_box(normal_matrix: np.ndarray, target: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Minimise x'Nx/2 - t'x over [0, 1] by coordinate descent. SciPy's bounded solver takes milliseconds."""
    for _ in range(60):
        for row in range(len(x)):
            gradient = -target[row]
            for column in range(len(x)):
                gradient += normal_matrix[row, column] * x[column]
            x[row] = min(max(x[row] - gradient / normal_matrix[row, row], 0.0), 1.0)
    return x
