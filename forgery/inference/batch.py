"""The output directory of `forgery predict`: predictions.jsonl, heatmap overlays and a report."""

import logging
import math
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2

from forgery.console import track_progress
from forgery.environment import CPU_COUNT
from forgery.errors import UnreadableError
from forgery.inference.detector import IMAGES_PER_BATCH, Detector
from forgery.inference.overlays import Canvas, find_highest_scoring_frame, render_frame_overlay, write_overlay_video
from forgery.inference.prediction import Prediction
from forgery.inference.report import PredictionSummary, render_timeline_page, write_prediction_report
from forgery.inference.writer import PredictionWriter
from forgery.media.files import is_video, to_utf8_text
from forgery.media.images import is_video_or_animation, read_image, write_image
from forgery.parallel.processes import map_in_processes
from forgery.parallel.threads import THREAD_COUNT
from forgery.reports import PredictionRecord
from forgery.storage.files import compute_content_digest, compute_sha256, write_text

if TYPE_CHECKING:
    from forgery.inference.video_search import FrameSelection

logger = logging.getLogger(__name__)
PER_FILE_ERRORS = (UnreadableError, OSError, MemoryError, cv2.error)  # recorded for the file; the job continues
MAX_WORKER_COUNT = 48  # the one process that runs the networks cannot serve more


class FileResult(NamedTuple):
    path: Path
    prediction: Prediction
    canvas: Canvas | None = None  # None for a video
    content_hashes: dict[str, str] = {}  # `sha256` and `digest`, computed before the file is decoded


def predict_to_directory(
    detector: Detector,
    paths: Sequence[Path],
    writer: PredictionWriter,
    job_config: dict[str, Any],
    notes: Sequence[str] = (),
) -> PredictionSummary:
    """Score `paths`, and write their records, overlays and report. `job_config` holds the model hash and options."""
    with writer.open_job(job_config, paths) as completed_paths:
        pending_indices = {path: index for index, path in enumerate(paths) if path not in completed_paths}
        if completed_paths:
            logger.info(
                "Resuming an interrupted job. Files already scored: %d of %d.", len(completed_paths), len(paths)
            )
        with closing(_iter_records(detector, pending_indices, writer.output_directory, job_config)) as records:
            for record in track_progress(records, "Scoring", len(pending_indices)):
                writer.append_record(record)
        return write_prediction_report(detector.metadata, writer.read_records(), notes, writer.output_directory)


def score_files(
    detector: Detector, paths: Sequence[Path], frames: "FrameSelection", core_count: int = CPU_COUNT
) -> Iterator[list[FileResult]]:
    """Yield batches of results without a `canvas`, in the order of `paths`, using `core_count` cores."""
    return _map_scored_batches(detector, paths, frames, lambda result, _: result._replace(canvas=None), core_count)


def _iter_records(
    detector: Detector, path_indices: dict[Path, int], output_directory: Path, job_config: dict[str, Any]
) -> Generator[PredictionRecord, None, None]:
    def write_file_overlays(result: FileResult, thread_count: int) -> PredictionRecord:
        # The index separates equal names in two directories. The hash separates versions of a file across resumes.
        hash_prefix = result.content_hashes.get("sha256", "")[:6]
        name = re.sub("[\udc80-\udcff]", "_", result.path.stem[:50])  # replaces the bytes that are not UTF-8
        stem = f"overlays/{path_indices[result.path]:05}_{name}_{hash_prefix}"
        return write_overlays(detector, result, output_directory, stem, job_config["overlay_video"], thread_count)

    batches = _map_scored_batches(detector, list(path_indices), job_config["frames"], write_file_overlays, CPU_COUNT)
    with closing(batches):
        for records in batches:
            yield from records


def _map_scored_batches[R](
    detector: Detector,
    paths: Sequence[Path],
    frames: "FrameSelection",
    function: Callable[[FileResult, int], R],
    core_count: int,
) -> Generator[list[R], None, None]:
    """Yield `function(result, thread_count)` for the scored `paths`, in batches and in order.

    Worker processes decode, detect faces and run `function`, while this process runs the network for all of them.
    If each core has a worker, they also run a CPU's PyTorch network, which is faster than threads within each layer.
    """
    # A worker is idle while it waits for a GPU, so there are more workers than cores.
    worker_count = min(core_count * 3 // 2 if detector.gpu_count else core_count, MAX_WORKER_COUNT)
    if detector.metadata.crop.extras and not detector.cropper.locator.is_fork_safe:
        worker_count = 1
    batches = list(_split_into_batches(paths, min(math.ceil(len(paths) / worker_count), IMAGES_PER_BATCH)))
    # The cores that a job of few videos leaves idle go to threads within each video.
    cores_per_worker = math.ceil(core_count / max(min(worker_count, len(batches)), 1))
    thread_count = min(cores_per_worker, THREAD_COUNT) if cores_per_worker > 1 else 0

    def process_batch(batch: list[Path]) -> list[R]:
        if not thread_count:
            detector.move_network_to_worker()
        results = [_detect_faces_in_file(detector, frames, path, thread_count) for path in batch]
        detector.score_faces([face for result in results for face in result.prediction.faces])
        return [function(result, thread_count) for result in results]

    return map_in_processes(process_batch, batches, worker_count)


def _split_into_batches(paths: Sequence[Path], batch_size: int) -> Iterator[list[Path]]:
    """Yield batches of at most `batch_size` of `paths`. A video ends its batch."""
    batch: list[Path] = []
    for path in paths:
        batch.append(path)
        if len(batch) == batch_size or is_video(path):
            yield batch
            batch = []
    if batch:
        yield batch


def _detect_faces_in_file(detector: Detector, frames: "FrameSelection", path: Path, thread_count: int) -> FileResult:
    hashes = {}
    try:
        with suppress(OSError):  # the decoder below raises a more specific error
            hashes = {"sha256": compute_sha256(path), "digest": str(compute_content_digest(path))}
        if is_video_or_animation(path):
            return FileResult(path, detector.search_video(path, frames, thread_count=thread_count), None, hashes)
        image = read_image(path)
        return FileResult(path, detector.find(image), Canvas.from_image(image), hashes)
    except PER_FILE_ERRORS as error:
        reason = to_utf8_text(str(error).removeprefix(f"{path}: ")) or "out of memory"
        return FileResult(path, Prediction(failure="unreadable", reason=reason), None, hashes)


def write_overlays(
    detector: Detector,
    result: FileResult,
    output_directory: Path,
    stem: str,
    overlay_video: bool,
    thread_count: int = 0,
) -> PredictionRecord:
    """Write the overlays of `result` as `stem`.jpg, .html and .mp4, and return its record."""
    path, prediction, canvas, hashes = result
    record = {"path": to_utf8_text(path), **detector.build_record(prediction), **hashes}
    if prediction.status != "ok":
        return record
    try:
        if canvas:
            overlay = canvas.draw_faces(prediction.faces, record["faces"])
        else:
            overlay = render_frame_overlay(path, prediction, record, find_highest_scoring_frame(record))
        write_image(output_directory / f"{stem}.jpg", overlay, quality=88)
        record["overlay"] = f"{stem}.jpg"
        if prediction.frame_count:
            write_text(output_directory / f"{stem}.html", render_timeline_page(record))
            record["timeline"] = f"{stem}.html"
        if overlay_video and is_video(path):
            record["overlay_video"] = None
            write_overlay_video(detector, path, output_directory / f"{stem}.mp4", thread_count)
            record["overlay_video"] = f"{stem}.mp4"
    except UnreadableError as error:  # the video was deleted, or is corrupt in data that scoring did not decode
        record["reason"] = to_utf8_text(f"no overlay: {error}")
    return record
