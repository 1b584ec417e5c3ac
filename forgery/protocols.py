"""Evaluation protocols, which define face selection and video aggregation. docs/methods.md compares them."""

from typing import Literal

Protocol = Literal["forgery", "deepfakebench", "before_0.3"]  # "before_0.3" occurs only in migrated runs
# "forged" selects the face that the mask or the source video marks as forged, "main" the largest face over time, and
# "largest" the largest face of each frame. "largest" also leaves a benchmark's pre-cropped images unchanged.
FaceSelection = Literal["forged", "main", "largest"]

PROTOCOL_DESCRIPTIONS: dict[Protocol, str] = {
    "forgery": "forgery (each file's main face; a video's mean log-odds)",
    "deepfakebench": "deepfakebench (each frame's largest face, or its ready crop; a video's mean probability)",
    "before_0.3": "before 0.3 (faces chosen with the help of masks and reals; a video's mean log-odds)",
}


def get_face_selection(protocol: Protocol, is_tested: bool) -> FaceSelection:
    """Return the face selection rule. Ground truth may locate the forged face in training, but not in testing."""
    if protocol == "deepfakebench":
        return "largest"
    return "main" if is_tested and protocol == "forgery" else "forged"
