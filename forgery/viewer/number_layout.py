"""Placement of the faces' numbers beside their boxes."""

import numpy as np

NUMBER_SIZE = np.array([22, 18])  # in CSS pixels, as in result.css
MIN_DISPLAY_SIZE = np.array([320, 400])  # a phone displays the image within this width and height


def select_number_sides(face_boxes: list[np.ndarray], image_size: np.ndarray) -> list[str]:
    """Return the side of each of `face_boxes` at which its number covers the least of other faces and numbers."""
    scale = (MIN_DISPLAY_SIZE / image_size).min()
    image_width, (width, height) = scale * image_size[0], NUMBER_SIZE
    display_boxes = [scale * box.clip(0, np.tile(image_size, 2)) for box in face_boxes]
    # The page has a margin above and below the image, but none at its sides.
    obstacles = [*display_boxes, [-np.inf, -np.inf, 0, np.inf], [image_width, -np.inf, np.inf, np.inf]]
    sides = []
    for left, top, right, bottom in display_boxes:
        corners = {
            "above": (left, top - height),
            "below": (left, bottom),
            "left": (left - width, top),
            "right": (right, top),
        }
        candidates = {side: np.array([x, y, x + width, y + height]) for side, (x, y) in corners.items()}
        areas = {side: _compute_covered_area(box, np.array(obstacles)) for side, box in candidates.items()}
        sides.append(min(areas, key=areas.__getitem__))
        obstacles.append(candidates[sides[-1]])
    return sides


def _compute_covered_area(box: np.ndarray, obstacles: np.ndarray) -> int:
    sizes = np.minimum(box[2:], obstacles[:, 2:]) - np.maximum(box[:2], obstacles[:, :2])
    return round(sizes.clip(min=0).prod(axis=1).sum())
