"""Measure how well a swap and a reenactment follow a talking clip, and how often closed lips are fitted open.

python scripts/talking_metrics.py GENERATORS LONDON SOURCE.jpg CLIP...

Openings are read from the output videos' frames, as fractions of the distance from the eyes to the chin.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import forgery
from forgery.faces import landmark_indices
from forgery.media.video import read_frames

generators_directory, london, source, *clips = sys.argv[1:]
generators = forgery.load_generators(generators_directory)
locator = generators.video_processor.locator


def measure_openings(clip: Path) -> np.ndarray:
    """Return the lip and eyelid openings of `clip`, with shape (2, frames)."""
    rows = []
    for image in (frame.image for frame in read_frames(clip)):
        face = locator.predict_landmarks(image, locator.detect_faces(image)[0])
        lips = landmark_indices.measure_opening(
            locator.mediapipe.predict_mesh_landmarks(image, face), landmark_indices.LIP_GAP
        )  # without the closed-lip correction
        lids = landmark_indices.measure_opening(face, landmark_indices.LIDS)
        rows.append(np.array([lips, lids]) / np.linalg.norm(face[8] - face[27]))
    return np.transpose(rows)


for clip in map(Path, clips):
    expected_lips, expected_lids = measure_openings(clip)
    blink = expected_lids.argmin()
    for generate in (generators.swap, generators.reenact):
        with tempfile.TemporaryDirectory() as temporary:
            generate(source, clip).save(output_path := Path(temporary, "made.mp4"))
            lips, lids = measure_openings(output_path)
        print(
            f"{clip.name}, {generate.__name__}: lips correlate at {np.corrcoef(lips, expected_lips)[0, 1]:.2f}",
            f"with {np.ptp(lips) / np.ptp(expected_lips):.2f} of the range;",
            f"in the blink the lids are at {lids[blink] / np.median(lids):.2f} of their usual opening",
            f"(the clip's: {expected_lids[blink] / np.median(expected_lids):.2f})",
        )

fits = [
    generators.video_processor.extract_face(path).reconstruction
    for path in sorted(Path(london, "neutral_front").glob("*.jpg"))
]
lip_openings = [
    landmark_indices.measure_opening(reconstruction.rendering.landmarks, landmark_indices.LIP_GAP)
    / np.ptp(reconstruction.rendering.landmarks[[36, 45], 0])
    for reconstruction in fits
]
excess_openings = np.array(lip_openings) - landmark_indices.CLOSED_LIPS
print(
    f"Lips fitted open by more than 3% of the outer-eye distance: "
    f"{(excess_openings > 0.03).sum()} of {len(fits)} neutral faces"
)
