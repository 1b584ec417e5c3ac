"""Background jobs that score uploaded files."""

import logging
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from uuid import UUID

from forgery.errors import SizeLimitError, UnreadableError
from forgery.inference.detector import Detector
from forgery.media.images import MAX_FRAME_PIXELS, MAX_PIXELS, is_video_or_animation, read_image
from forgery.storage.files import compute_sha256
from forgery.viewer.results import ResultView

logger = logging.getLogger(__name__)

UNREADABLE_MESSAGE = (
    "This file could not be opened as a picture or a video. It may be damaged, cut off, or of another kind."
)
SIZE_LIMIT_MESSAGE = (
    f"This file has too many pixels. The limit is {MAX_PIXELS / 1e6:.0f} megapixels for a picture, and 8K "
    f"({MAX_FRAME_PIXELS / 1e6:.0f} megapixels) for each frame of a video or an animation."
)
FAILURE_MESSAGE = (
    "Something went wrong while this file was checked. The window in which the viewer was started says what."
)


@dataclass
class UploadJob:
    name: str
    path: Path
    client_id: UUID
    sort_key: float  # the page lists the highest first
    stage: Literal["loading", "waiting", "checking", "finished"] = "loading"
    progress_text: str = ""
    completed_fraction: float = 0
    is_cancelled: bool = False
    error_message: str = ""
    result: ResultView | None = None


class JobQueue:
    def __init__(self, detector: Detector, upload_directory: Path) -> None:
        self.detector, self.upload_directory = detector, upload_directory
        self.jobs: dict[UUID, UploadJob] = {}
        # The executors are separate, so that an image is never queued behind a video.
        self._video_executor = ThreadPoolExecutor(1)
        self._image_executor = ThreadPoolExecutor(1)

    def create_job(self, key: UUID, name: str, client_id: UUID, sort_key: float) -> UploadJob:
        """Register a job under `key`. Only a short alphanumeric suffix of `name` is used in its path."""
        suffix = Path(name).suffix
        is_safe_suffix = suffix[1:].isalnum() and len(suffix) < 8
        path = self.upload_directory / (key.hex + suffix if is_safe_suffix else key.hex)
        self.jobs[key] = job = UploadJob(name, path, client_id, sort_key)
        return job

    def submit_job(self, job: UploadJob) -> None:
        """Queue `job`. A file that has neither a video's suffix nor an image's header is decoded as a video."""
        try:
            is_video = is_video_or_animation(job.path)
        except SizeLimitError:
            is_video = False
        except UnreadableError:
            is_video = True
            with suppress(FileNotFoundError):  # the job was removed
                job.path = job.path.rename(job.path.with_suffix(".mp4"))  # FFmpeg detects the actual container
        job.stage = "waiting"
        (self._video_executor if is_video else self._image_executor).submit(self._run_job, job)

    def remove_job(self, key: UUID) -> None:
        """Remove the job `key` and delete its file. A running job stops at its next frame, and deletes it then."""
        job = self.jobs.pop(key)
        job.is_cancelled = True
        if job.stage != "checking":
            job.path.unlink(missing_ok=True)

    def cancel_jobs(self) -> None:
        for key in list(self.jobs):
            self.remove_job(key)
        for executor in (self._video_executor, self._image_executor):
            executor.shutdown(cancel_futures=True)

    def _run_job(self, job: UploadJob) -> None:
        job.stage = "checking"
        try:
            job.result = self._score_upload(job)
        except CancelledError:
            pass
        except SizeLimitError:
            job.error_message = SIZE_LIMIT_MESSAGE
        except UnreadableError:
            job.error_message = UNREADABLE_MESSAGE
        except Exception:  # the traceback goes to the terminal, never to the page
            logger.exception("Scoring the upload %r failed", job.name)
            job.error_message = FAILURE_MESSAGE
        job.stage = "finished"
        if job.is_cancelled:
            job.path.unlink(missing_ok=True)

    def _score_upload(self, job: UploadJob) -> ResultView:
        def report_progress(completed_count: int, frame_count: int) -> None:
            if job.is_cancelled:
                raise CancelledError
            job.progress_text = f"frame {completed_count + 1} of {frame_count}" if frame_count else ""
            job.completed_fraction = completed_count / (frame_count or 1)

        report_progress(0, 0)
        detector, path = self.detector, job.path
        prediction = (
            detector.search_video(path, "auto", report_progress)
            if is_video_or_animation(path)
            else detector.find(read_image(path))
        )
        detector.score_faces(prediction.faces)
        result = ResultView(job.name, path, compute_sha256(path), prediction, detector.build_record(prediction))
        result.render_html()  # renders and caches the images in this thread, so that no request blocks on them
        return result
