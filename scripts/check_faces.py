"""Compare `YuNet` with OpenCV's on every image in a directory and on the first frame of every video.

python scripts/check_faces.py DIRECTORY
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from forgery.faces.yunet import MIN_CONFIDENCE, YuNet
from forgery.hub.assets import YUNET
from forgery.media.files import is_video, list_media_files
from forgery.media.images import downscale_image, read_image
from forgery.media.video import read_frames

detector, reference_detector = YuNet(), cv2.FaceDetectorYN.create(str(YUNET.fetch()), "", (320, 320), MIN_CONFIDENCE)
paths, mismatches = list_media_files(Path(sys.argv[1])), []
for path in paths:
    image = next(read_frames(path, [0])).image if is_video(path) else read_image(path)
    scale = min(320 / max(image.shape), 1)
    downscaled = downscale_image(image, (round(image.shape[1] * scale), round(image.shape[0] * scale)))
    reference_detector.setInputSize(downscaled.shape[1::-1])
    detections, expected = (
        detector(downscaled),
        reference_detector.detect(cv2.cvtColor(downscaled, cv2.COLOR_RGB2BGR))[1],
    )
    expected = detections[:0] if expected is None else expected
    if detections.shape != expected.shape or not np.allclose(detections, expected, atol=0.01):
        mismatches.append(path)
print(*mismatches, f"{len(mismatches)} of {len(paths)} files differ", sep="\n")
sys.exit(bool(mismatches))
