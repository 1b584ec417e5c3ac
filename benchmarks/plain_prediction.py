"""The baseline of prediction: OpenCV, its YuNet and timm's Xception on one face at a time. It imports no forgery.

python benchmarks/plain_prediction.py YUNET WEIGHTS FILE...

It writes no overlay and checks no quality. Its last line of output is the mean seconds per file, after the first file.
"""

import sys
import time
from collections.abc import Iterator

import cv2
import numpy as np
import timm
import torch

FRAME_COUNT, CROP_SIZE, MARGIN = 32, 299, 1.3


def read_frames(path: str) -> Iterator[np.ndarray]:
    if not path.endswith(".mp4"):
        yield cv2.imread(path)
        return
    capture = cv2.VideoCapture(path)
    count = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
    selected_indices = set(np.linspace(0, count - 1, FRAME_COUNT).round())
    for index in range(count):
        capture.grab()
        if index in selected_indices:
            yield capture.retrieve()[1]


def crop_faces(frame: np.ndarray, detector: cv2.FaceDetectorYN) -> Iterator[np.ndarray]:
    detector.setInputSize(frame.shape[1::-1])
    faces = detector.detect(frame)[1]
    for left, top, width, height in [] if faces is None else faces[:, :4].tolist():
        side = round(MARGIN * max(width, height))
        crop = cv2.getRectSubPix(frame, (side, side), (left + width / 2, top + height / 2))
        yield cv2.cvtColor(cv2.resize(crop, (CROP_SIZE, CROP_SIZE)), cv2.COLOR_BGR2RGB)


@torch.inference_mode()
def main(yunet_path: str, weights_path: str, *paths: str) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    detector = cv2.FaceDetectorYN.create(yunet_path, "", (320, 320), 0.6)
    model = timm.create_model("legacy_xception", num_classes=2)
    model.load_state_dict(torch.load(weights_path))
    model.to(device).eval()
    end_times, face_count = [], 0
    for path in paths:
        for frame in read_frames(path):
            for crop in crop_faces(frame, detector):
                images = torch.from_numpy(crop).to(device).permute(2, 0, 1).contiguous()[None] / 127.5 - 1
                print(path, model(images).softmax(1)[0, 1].item())
                face_count += 1
        end_times.append(time.perf_counter())
    assert face_count >= 0.9 * len(paths), f"{face_count} faces were detected in {len(paths)} files"
    print(np.diff(end_times).mean())


if __name__ == "__main__":
    main(*sys.argv[1:])
