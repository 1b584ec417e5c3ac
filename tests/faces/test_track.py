import numpy as np

from forgery.faces.track import Tracker


def test_track_ids_persist_across_frames():
    left_box, right_box, tracker = np.array([0, 0, 20, 20.0]), np.array([100, 0, 120, 20.0]), Tracker()
    frames = [[left_box, right_box], [right_box + 3, left_box + 3], [], [right_box], [left_box + 500, left_box]]
    assert [tracker(face_boxes) for face_boxes in frames] == [[0, 1], [1, 0], [], [1], [2, 0]]
