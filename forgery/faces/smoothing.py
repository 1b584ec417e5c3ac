"""Temporal smoothing of landmarks."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from forgery.faces import boxes, landmark_indices
from forgery.media.images import downscale_image
from forgery.media.video import Frame

WINDOW_WEIGHTS = (1, 4, 6, 4, 1)
MAX_DISPLACEMENT_FRACTION = 0.25  # of the face size; a head does not move this far in two frames
MAX_FRAME_INTERVAL_SECONDS = 0.25  # a longer interval between two frames counts as a shot cut
SHOT_CUT_THRESHOLD = 16  # mean absolute difference between consecutive uint8 thumbnails


class _FrameLandmarks(NamedTuple):
    frame: Frame
    points: np.ndarray | None
    shot_index: int


def smooth_landmarks(frames: Iterable[tuple[Frame, np.ndarray | None]]) -> Iterator[tuple[Frame, np.ndarray | None]]:
    """Yield `frames` with landmarks averaged over a centred five-frame window, which never crosses a shot cut."""
    radius = len(WINDOW_WEIGHTS) // 2
    window: deque[_FrameLandmarks | None] = deque([None] * len(WINDOW_WEIGHTS), len(WINDOW_WEIGHTS))
    for entry in chain(_assign_shot_indices(frames), [None] * radius):
        window.append(entry)
        if (centre := window[radius]) is not None:
            neighbours = [
                neighbour.points if neighbour and neighbour.shot_index == centre.shot_index else None
                for neighbour in window
            ]
            yield centre.frame, None if centre.points is None else _average_landmarks(neighbours, centre.points)


def _assign_shot_indices(frames: Iterable[tuple[Frame, np.ndarray | None]]) -> Iterator[_FrameLandmarks]:
    shot_index, previous_thumbnail, previous_seconds = 0, None, 0.0
    for frame, points in frames:
        thumbnail = downscale_image(frame.image, (32, 32)).astype(int)
        if previous_thumbnail is not None and (
            np.abs(thumbnail - previous_thumbnail).mean() > SHOT_CUT_THRESHOLD
            or frame.seconds - previous_seconds > MAX_FRAME_INTERVAL_SECONDS
        ):
            shot_index += 1
        previous_thumbnail, previous_seconds = thumbnail, frame.seconds
        yield _FrameLandmarks(frame, points, shot_index)


def _average_landmarks(window: list[np.ndarray | None], centre: np.ndarray) -> np.ndarray:
    max_displacement = MAX_DISPLACEMENT_FRACTION * boxes.compute_longer_side(boxes.compute_bounds(centre))
    inliers = [
        points if points is not None and np.abs(points - centre).mean() < max_displacement else centre
        for points in window
    ]
    smoothed = np.average(inliers, axis=0, weights=WINDOW_WEIGHTS)
    # A blink or a syllable lasts two frames, so restore the centre frame's eye and mouth openings.
    vertical_axis = (smoothed[8] - smoothed[27]) / np.linalg.norm(smoothed[8] - smoothed[27])
    for upper, lower in (landmark_indices.LIDS, landmark_indices.LIP_GAP):
        opening_error = np.outer(
            (centre[lower] - centre[upper] - smoothed[lower] + smoothed[upper]) @ vertical_axis, vertical_axis
        )
        smoothed[upper] -= opening_error / 2
        smoothed[lower] += opening_error / 2
    return smoothed
