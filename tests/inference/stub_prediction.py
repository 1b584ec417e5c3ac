"""A prediction job with a stand-in network. As a program, it blocks in the network after its first records."""

import sys
import threading
from pathlib import Path

from forgery.detection.calibration import Calibration
from forgery.faces.crop import CropConfig
from forgery.inference import batch
from forgery.inference.detector import Detector
from forgery.inference.scorer import ModelMetadata, Scores
from forgery.inference.writer import PredictionWriter


class BrightnessScorer:
    """A scorer of whole images, which passes each batch to `before_batch` first."""

    batch_size = 16
    metadata = ModelMetadata(CropConfig(32, landmarks="none"), Calibration(), None, {"trained on": "nothing"}, "")

    def __init__(self, before_batch=lambda images: None):
        self.before_batch = before_batch

    def __call__(self, inputs):
        self.before_batch(inputs["images"])
        return Scores(inputs["images"].mean(axis=(1, 2, 3)) / 64 - 2)


def predict_directory(detector, input_directory, output_directory):
    """Run the job, and return the content of its predictions.jsonl and overlays."""
    writer = PredictionWriter(output_directory, overwrite=False)
    paths = sorted(input_directory.iterdir())
    batch.predict_to_directory(detector, paths, writer, {"frames": 32, "overlay_video": False})
    return {path.name: path.read_bytes() for path in [writer.records_path, *output_directory.glob("overlays/*")]}


def block_on_white_image(images):
    if images.min(axis=(1, 2, 3)).max() == 255:
        threading.Event().wait()


if __name__ == "__main__":
    batch.CPU_COUNT = 2
    predict_directory(Detector(BrightnessScorer(block_on_white_image)), *map(Path, sys.argv[1:]))
