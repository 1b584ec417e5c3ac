"""Check that pipelined prediction and preparation give the crops and verdicts of one file at a time.

python scripts/check_pipeline.py RUN DIRECTORY... [--count N] [--device DEVICE]

The reference has no thread, worker or batch, and runs the face networks in ONNX Runtime on the CPU.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from copy import copy
from pathlib import Path

import numpy as np

import forgery
from forgery.data.cache.extract import extract_crops
from forgery.data.cache.prepare import _build_item_table, prepare_crops
from forgery.data.listing import Item, Listing
from forgery.environment import CPU_COUNT
from forgery.errors import UnreadableError
from forgery.faces.crop import CropConfig
from forgery.faces.locate import FaceLocator
from forgery.inference.batch import score_files
from forgery.inference.cropping import FaceCropper
from forgery.inference.detector import Detector
from forgery.inference.prediction import Prediction
from forgery.media.files import list_media_files
from forgery.media.images import from_png, is_video_or_animation, read_image
from forgery.media.video import sample_evenly

MAX_WINDOW_ERROR_PIXELS, MAX_SCORE_ERROR = 0.01, 1e-3
PREPARED_FRAME_COUNT = 8
CORE_COUNT = max(CPU_COUNT, 2)


def predict_serially(detector: Detector, paths: list[Path]) -> Iterator[Prediction]:
    reference = Detector(copy(detector.scorer))
    reference.cropper, reference.scorer.batch_size = FaceCropper(detector.metadata), 1
    for path in paths:
        try:
            if is_video_or_animation(path):
                prediction = reference.search_video(path, "auto", thread_count=0)
            else:
                prediction = reference.find(read_image(path))
        except UnreadableError:
            prediction = Prediction(failure="unreadable")
        reference.score_faces(prediction.faces)
        yield prediction


def find_prediction_mismatches(detector: Detector, paths: list[Path]) -> Iterator[Path]:
    results = [result for batch in score_files(detector, paths, "auto", CORE_COUNT) for result in batch]
    max_errors, to_score = np.zeros(2), detector.metadata.calibration.to_score
    for result, expected in zip(results, predict_serially(detector, paths), strict=True):
        if list_decisions(detector, result.prediction) != list_decisions(detector, expected):
            yield result.path
            continue
        errors = [
            (np.abs(face.window - other.window).max(), abs(to_score(face.logit) - to_score(other.logit)))
            for face, other in zip(result.prediction.faces, expected.faces, strict=True)
        ]
        max_errors = np.max([max_errors, *errors], axis=0)
        if any(np.greater(error, (MAX_WINDOW_ERROR_PIXELS, MAX_SCORE_ERROR)).any() for error in errors):
            yield result.path
    face_count = sum(len(result.prediction.faces) for result in results)
    print(f"{face_count} faces: windows differ by up to {max_errors[0]:.1g} px, and scores by {max_errors[1]:.1g}")


def list_decisions(detector: Detector, prediction: Prediction) -> list[object]:
    """Return the discrete fields of the file, and of each of its faces, tracks and segments."""
    record = detector.build_record(prediction)
    entries = [record, *(entry for name in ("faces", "tracks", "segments") for entry in record.get(name, []))]
    fields = "status", "verdict", "flags", "kind", "frame", "track", "start", "end"
    return [[entry.get(field) for field in fields] for entry in entries]


def find_preparation_mismatches(crop_config: CropConfig, directory: Path, paths: list[Path]) -> Iterator[Path]:
    listing, locator = Listing("check", directory, [Item(path, 0, "a") for path in paths]), FaceLocator(crop_config)
    data = prepare_crops([listing], crop_config, PREPARED_FRAME_COUNT, CORE_COUNT)
    crops, rows_by_path = data.open_crops(), data.manifest.groupby("path").indices
    for item in _build_item_table(listing, "forgery").itertuples():
        try:
            expected = extract_crops(item, locator, PREPARED_FRAME_COUNT).crops
        except UnreadableError:
            expected = []
        actual = [crops.read_clip(row).image.tobytes() for row in rows_by_path.get(item.path, [])]
        if actual != [from_png(crop["image"]).tobytes() for crop in expected]:
            yield Path(item.path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("directories", nargs="+", type=Path)
    parser.add_argument("--count", type=int, default=sys.maxsize, help="evenly spaced files per directory")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    detector, mismatch_count = forgery.load_detector(arguments.run, arguments.device), 0
    detector.cropper.locator.fetch_models()
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["FORGERY_CACHE"] = cache_directory  # so that no crop is reused
        for directory in map(Path.absolute, arguments.directories):
            files = list_media_files(directory)
            paths = [files[index] for index in sample_evenly(len(files), arguments.count)]
            mismatches = {
                *find_prediction_mismatches(detector, paths),
                *find_preparation_mismatches(detector.metadata.crop, directory, paths),
            }
            print(*sorted(mismatches), f"{directory.name}: {len(mismatches)} of {len(paths)} files differ", sep="\n")
            mismatch_count += len(mismatches)
    return int(mismatch_count > 0)


if __name__ == "__main__":
    sys.exit(main())
