"""Face tracking across video frames."""

from collections.abc import Sequence

import numpy as np

from forgery.faces import boxes

MAX_DISPLACEMENT = 1.5  # in face widths; large, because sampled frames can be seconds apart
# Cosine similarities. 0.1% of different-identity pairs exceed 0.37; same-identity pairs exceed 0.38.
NEARBY_MATCH_THRESHOLD, DISTANT_MATCH_THRESHOLD = 0.33, 0.45
NO_MATCH_COST = 1000


class Tracker:
    """A face tracker that assigns track IDs across frames.

    With embeddings, a track is one identity, even across cuts.
    """

    def __init__(self) -> None:
        self.last_boxes: dict[int, np.ndarray] = {}
        self.embeddings_by_track: dict[int, np.ndarray] = {}  # (2, D) per track: the latest embedding and the sum

    def __call__(
        self, face_boxes: Sequence[np.ndarray], embeddings: Sequence[np.ndarray | None] | None = None
    ) -> list[int]:
        from scipy.optimize import linear_sum_assignment  # lazy import: scoring images does not require SciPy

        faces = list(zip(face_boxes, embeddings or [None] * len(face_boxes), strict=True))
        cost = np.array([[self._compute_match_cost(track_id, *face) for track_id in self.last_boxes] for face in faces])
        cost = cost.reshape(len(faces), len(self.last_boxes))
        matches = zip(*linear_sum_assignment(cost), strict=True)
        track_by_face = {face: int(track_id) for face, track_id in matches if cost[face, track_id] < NO_MATCH_COST}
        for face, (box, embedding) in enumerate(faces):
            track_id = track_by_face.setdefault(face, len(self.last_boxes))
            self.last_boxes[track_id] = box
            if embedding is not None:
                embedding_sum = self.embeddings_by_track[track_id][1] if track_id in self.embeddings_by_track else 0
                self.embeddings_by_track[track_id] = np.stack([embedding, embedding_sum + embedding])
        return [track_by_face[face] for face in range(len(faces))]

    def _compute_match_cost(self, track_id: int, box: np.ndarray, embedding: np.ndarray | None) -> float:
        displacement = _compute_displacement(self.last_boxes[track_id], box)
        if embedding is None:
            return displacement if displacement < MAX_DISPLACEMENT else NO_MATCH_COST
        track_embeddings = self.embeddings_by_track[track_id]
        similarity = float((track_embeddings @ embedding / np.linalg.norm(track_embeddings, axis=1)).max())
        is_same_identity = similarity >= (
            NEARBY_MATCH_THRESHOLD if displacement < MAX_DISPLACEMENT else DISTANT_MATCH_THRESHOLD
        )
        return 0.1 * min(displacement, MAX_DISPLACEMENT) - similarity if is_same_identity else NO_MATCH_COST


def _compute_displacement(previous_box: np.ndarray, box: np.ndarray) -> float:
    distance = np.linalg.norm(
        boxes.compute_centre(previous_box) - boxes.compute_centre(box)
    ) / boxes.compute_longer_side(previous_box)
    return float(distance + abs(np.log(boxes.compute_longer_side(box) / boxes.compute_longer_side(previous_box))))
