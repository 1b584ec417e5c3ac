"""Benchmark 32 face crops from a video on one core, against OpenCV, dlib's HOG detector and 68 landmarks.

Requires dlib, its predictor file in DLIB_PREDICTOR, and the GRID clips under FORGERY_TEST_DATA.
"""

import importlib.util
import os
import tempfile
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import cv2
import numpy as np

from benchmarks.timing import compare_durations, pin_to_one_core
from forgery.data.cache.prepare import prepare_crops
from forgery.data.listing import Item, Listing
from forgery.faces.crop import CropConfig
from forgery.faces.locate import FaceLocator
from forgery.media import video

FRAMES, LENGTH, SIZE = 32, 300, 256


def make_clip(source: Path, path: Path, height: int) -> Path:
    """Write a 12 s video to `path`: `source` looped forwards and backwards, resized to `height`, padded to 16:9."""
    frames = [frame.image for frame in video.read_frames(source)]
    with video.write_video(path, Fraction(25)) as write:
        for index in range(LENGTH):
            large = cv2.resize((frames + frames[::-1])[index % (2 * len(frames))], (height * 5 // 4, height))
            padding = (height * 16 // 9 - large.shape[1]) // 2
            write(cv2.copyMakeBorder(large, 0, 0, padding, padding, cv2.BORDER_REPLICATE), index / 25)
    return path


def crop_with_dlib(path: Path, detector: Any, predictor: Any) -> None:
    capture, crop_count = cv2.VideoCapture(str(path)), 0
    frame_indices = video.sample_evenly(LENGTH, FRAMES)
    for index in range(LENGTH):
        frame = capture.read()[1]
        if index in frame_indices:
            rgb = cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
            for box in list(detector(rgb, 1))[:1]:
                left, top, width, height = cv2.boundingRect(np.array([(p.x, p.y) for p in predictor(rgb, box).parts()]))
                crop = cv2.resize(frame[top : top + height, left : left + width], (SIZE, SIZE))
                crop_count += cv2.imwrite(str(path.with_suffix(".png")), crop)
    assert crop_count == FRAMES


def crop_with_forgery(path: Path, crop_config: CropConfig) -> None:
    os.environ["FORGERY_CACHE"] = tempfile.mkdtemp(dir=path.parent)
    data = prepare_crops([Listing("clip", path.parent, [Item(path, 0, "a")])], crop_config, FRAMES, 1)
    assert len(data.manifest) * crop_config.frames == FRAMES


def main() -> None:
    if not (importlib.util.find_spec("dlib") and {"DLIB_PREDICTOR", "FORGERY_TEST_DATA"} <= os.environ.keys()):
        return print("  not measured: needs dlib, DLIB_PREDICTOR and FORGERY_TEST_DATA")
    import dlib

    models = dlib.get_frontal_face_detector(), dlib.shape_predictor(os.environ["DLIB_PREDICTOR"])
    frames, clips = CropConfig(SIZE), CropConfig(SIZE, frames=8, stride=2)
    locators = {
        config: FaceLocator(config) for config in (frames, clips)
    }  # both sides load their models once for all videos
    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch.dict(os.environ),
        mock.patch("forgery.data.cache.prepare.FaceLocator", locators.get),
    ):
        for height, crop_config, rounds in [(480, frames, 3), (480, clips, 3), (720, frames, 1), (1080, frames, 1)]:
            path = make_clip(
                Path(os.environ["FORGERY_TEST_DATA"], "data/grid/bbaf2n.mpg"), Path(directory, "a.mp4"), height
            )
            with pin_to_one_core():
                title = f"{height}p, as four clips" if crop_config.is_clip else f"{height}p"
                compare_durations(
                    title, partial(crop_with_forgery, path, crop_config), partial(crop_with_dlib, path, *models), rounds
                )
    return None
