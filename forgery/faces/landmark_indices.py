"""Indices into the 68 landmarks. Left and right are as seen in the image."""

import numpy as np

LEFT_BROW, RIGHT_BROW = np.arange(17, 22), np.arange(22, 27)
NOSE = np.arange(27, 36)
LEFT_EYE, RIGHT_EYE = np.arange(36, 42), np.arange(42, 48)
LIPS, INNER_LIPS = np.arange(48, 60), np.arange(60, 68)

# For each landmark, its index in a horizontally flipped face.
MIRRORED = np.r_[
    16:-1:-1, 26:16:-1, 27:31, 35:30:-1, 45:41:-1, 47, 46, 39:35:-1, 41, 40, 54:47:-1, 59:54:-1, 64:59:-1, 67:64:-1
]

# Landmark pairs across an opening: row 0 holds the upper indices, and row 1 the lower indices.
LEFT_LIDS, RIGHT_LIDS = np.array([[37, 38], [41, 40]]), np.array([[43, 44], [47, 46]])
LIP_GAP = np.array([[61, 62, 63], [67, 66, 65]])
LIDS = np.c_[LEFT_LIDS, RIGHT_LIDS]
EYES_WITH_LIDS = ((LEFT_EYE, LEFT_LIDS), (RIGHT_EYE, RIGHT_LIDS))
CLOSED_LIPS = 0.04  # fraction of the outer-eye distance: the inner landmarks lie on the lips and never coincide


def measure_opening(landmarks: np.ndarray, pairs: np.ndarray) -> float:
    """Return the mean distance between `pairs` of `landmarks`, along the face's vertical axis."""
    vertical_axis = landmarks[8] - landmarks[27]
    return float(
        (landmarks[pairs[1]] - landmarks[pairs[0]]).mean(axis=0) @ vertical_axis / np.linalg.norm(vertical_axis)
    )
