"""Drawing of attention maps, face boxes and colour bars."""

from collections.abc import Sequence

import cv2
import numpy as np

from forgery.faces import boxes
from forgery.faces.align import create_rotation

VERDICT_COLOURS = {"fake": (200, 30, 30), "real": (20, 110, 60), None: (70, 70, 70)}
COLOURBAR_TICKS = (0, 0.1, 0.5, 1)
OPACITY = 0.55
FADE_BELOW = 0.5  # a face that is fully coloured for weak evidence looks like a detected fake


def apply_colormap(values: np.ndarray) -> np.ndarray:
    """Map `values` in [0, 1] to RGB from blue to red, on a square-root scale that keeps low values visible."""
    return cv2.applyColorMap((25 + 205 * np.sqrt(values.clip(0, 1))).astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1]


def overlay_heatmap(image: np.ndarray, attention: np.ndarray, fade_low_values: bool = False) -> np.ndarray:
    """Resize `attention` to `image` and blend it in. With `fade_low_values`, it is transparent where it is zero."""
    values = cv2.resize(attention.astype(np.float32), image.shape[1::-1], interpolation=cv2.INTER_LINEAR)
    grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)  # only the map is in colour
    blended = cv2.addWeighted(np.ascontiguousarray(apply_colormap(values)), OPACITY, grey, 1 - OPACITY, 0)
    if not fade_low_values:
        return blended
    weights = np.square(values / FADE_BELOW).clip(max=1)
    return cv2.blendLinear(blended, image, weights, 1 - weights)


def draw_colourbar(width: int = 240) -> np.ndarray:
    """Return the legend of `apply_colormap` as an image of `width` pixels."""
    colourbar = np.full((26, width, 3), 255, np.uint8)
    colourbar[:10] = apply_colormap(np.linspace(0, 1, width)[None] ** 2)
    for tick in COLOURBAR_TICKS:
        text = f"{tick:g}"
        left = np.clip(tick**0.5 * width - 4 * len(text), 1, width - 9 * len(text))
        cv2.putText(colourbar, text, (int(left), 23), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (0, 0, 0), 1, cv2.LINE_AA)
    return colourbar


def draw_box(canvas: np.ndarray, box: Sequence[float], roll: float, text: str, verdict: str | None) -> None:
    """Draw `box`, rotated by `roll`, on `canvas` in place, with `text` on the colour of `verdict`."""
    corners = create_rotation(boxes.compute_centre(np.array(box)), roll)(
        np.array(box)[[[0, 1], [2, 1], [2, 3], [0, 3]]]
    )
    scale = max(float(box[2] - box[0]) / 260, 0.45)
    cv2.polylines(
        canvas, [corners.round().astype(np.int32)], True, (255, 255, 255), max(round(scale * 2), 1), cv2.LINE_AA
    )
    (width, height), baseline = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
    left, bottom = max(int(corners[:, 0].min()), 0) + 3, max(int(corners[:, 1].min()) - 4, height + 2)
    cv2.rectangle(
        canvas, (left - 3, bottom - height - 2), (left + width + 3, bottom + baseline), VERDICT_COLOURS[verdict], -1
    )
    cv2.putText(canvas, text, (left, bottom), cv2.FONT_HERSHEY_SIMPLEX, scale, (255, 255, 255), 1, cv2.LINE_AA)


def draw_face_panels(image: np.ndarray, mask: np.ndarray | None, attention: np.ndarray | None) -> np.ndarray:
    """Return `image` (a clip's middle frame), `mask` (grey if None) and the `attention` overlay side by side."""
    image = image[len(image) // 2] if image.ndim == 4 else image
    panels = [image, np.full_like(image, 128) if mask is None else cv2.cvtColor(mask, cv2.COLOR_GRAY2RGB)]
    return np.hstack(panels if attention is None else [*panels, overlay_heatmap(image, attention)])
