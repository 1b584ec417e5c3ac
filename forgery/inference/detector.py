"""The `Detector` that `forgery.load_detector` returns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from forgery.errors import UnreadableError, UserError
from forgery.inference.cropping import FaceCropper
from forgery.inference.decisions import DecisionRule
from forgery.inference.prediction import FaceObservation, Prediction
from forgery.inference.result import Result
from forgery.inference.scorer import Scorer, Scores
from forgery.media.arrays import ImageInput, to_rgb
from forgery.media.images import is_video_or_animation
from forgery.parallel.network_queue import NetworkQueue
from forgery.parallel.processes import is_worker_process
from forgery.parallel.threads import THREAD_COUNT, map_in_threads
from forgery.reports import PredictionRecord

if TYPE_CHECKING:
    from forgery.inference.video_search import FrameSelection, ProgressCallback
    from forgery.media.frame_source import FrameSource

IMAGES_PER_BATCH = 16
PredictionAndShape = tuple[Prediction, tuple[int, ...] | None]  # the image shape is None for a video


class Detector:
    def __init__(self, scorer: Scorer, keep_features: bool = True, replicas: Sequence[Scorer] = ()) -> None:
        """`replicas` are copies of `scorer` on other devices. Each batch runs on a device that is idle."""
        self.scorer = scorer
        self.metadata = scorer.metadata
        self.keep_features = keep_features
        device = str(getattr(scorer, "device", "cpu"))
        self.gpu_count = 1 + len(replicas) if device.startswith("cuda") else 0
        self.cropper = FaceCropper(self.metadata, device if self.gpu_count else None)
        self.decision_rule = DecisionRule(
            self.metadata.calibration, self.metadata.crop.is_clip, self.metadata.attribution
        )
        # Batches are not merged, so that the rounding of a score does not depend on timing.
        self._run_scorer: Callable[[dict[str, np.ndarray]], Scores] = NetworkQueue(
            [partial(_score_each_batch, replica) for replica in (scorer, *replicas)]
        )

    @property
    def network(self) -> Any:
        """Return the PyTorch module, in evaluation mode."""
        if not hasattr(self.scorer, "network"):
            raise UserError("`network` is unavailable: an .onnx file has no PyTorch module. Load its run directory.")
        return self.scorer.network

    def move_network_to_worker(self) -> None:
        """In a worker process, run a PyTorch network on the CPU in one thread here, and no longer in the parent."""
        if is_worker_process() and str(getattr(self.scorer, "device", None)) == "cpu":
            import torch

            torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
            self._run_scorer = self.scorer

    def __call__(
        self,
        picture: ImageInput | Sequence[ImageInput],
        frames: "FrameSelection" = "auto",
        box: Sequence[float] | None = None,
    ) -> Any:
        """Return the `Result` for `picture`, an image or a video path, or a list of results if it is a list."""
        if not isinstance(picture, list | tuple):
            return self._build_results([self._detect_faces(picture, frames, box)])[0]  # type: ignore[arg-type]
        if box is not None:
            raise UserError(f"box={box} requires a single image, but `picture` is a list of {len(picture)}.")
        return list(self._iter_results(picture, frames))

    def on_frames(self, images: Iterable[ImageInput], fps: float = 25, frames: "FrameSelection" = "auto") -> Result:
        """Score `images` as the frames of one video with the frame rate `fps`."""
        from forgery.media.frame_source import FrameSource  # imported lazily: images do not need FFmpeg

        image_sequence = images if isinstance(images, Sequence | np.ndarray) else list(images)
        prediction = self.search_video(FrameSource.from_images(image_sequence, fps), frames)
        return self._build_results([(prediction, None)])[0]

    def _iter_results(self, sources: Sequence[ImageInput], frames: "FrameSelection") -> Iterator[Result]:
        """Detect the faces of `sources` in threads and score them in batches. An unreadable file raises no error."""

        def try_detect_faces(source: ImageInput) -> PredictionAndShape:
            try:
                return self._detect_faces(source, frames, None, THREAD_COUNT // len(sources))
            except UnreadableError as error:
                return Prediction(failure="unreadable", reason=str(error)), None

        with closing(map_in_threads(try_detect_faces, sources, queue_size=2 * IMAGES_PER_BATCH)) as predictions:
            for batch in batched(predictions, IMAGES_PER_BATCH):
                yield from self._build_results(batch)

    def _detect_faces(
        self,
        source: ImageInput,
        frames: "FrameSelection",
        box: Sequence[float] | None,
        thread_count: int = THREAD_COUNT,
    ) -> PredictionAndShape:
        if isinstance(source, str | Path) and is_video_or_animation(source):
            if box is not None:
                raise UserError(f"box={box} requires a still image, but {source} is a video.")
            return self.search_video(Path(source), frames, thread_count=thread_count), None
        image = to_rgb(source)
        return self.find(image, box), image.shape

    def _build_results(self, batch: Sequence[PredictionAndShape]) -> list[Result]:
        self.score_faces([face for prediction, _ in batch for face in prediction.faces])
        return [Result.from_record(self.build_record(prediction), prediction, shape) for prediction, shape in batch]

    def find(self, image: np.ndarray, box: Sequence[float] | None = None) -> Prediction:
        """Detect and crop the faces in `image`, or only the face in `box`, without scoring them."""
        if self.metadata.crop.is_clip:
            reason = f"the model requires clips of {self.metadata.crop.frames} video frames, but got a still image"
            return Prediction(failure="not_a_video", reason=reason)
        faces = self.cropper.crop_faces([image]) if box is None else [self.cropper.crop_face_in_box(image, box)]
        return Prediction(faces)

    def search_video(
        self,
        video: "Path | FrameSource",
        frames: "FrameSelection",
        progress: "ProgressCallback | None" = None,
        thread_count: int = THREAD_COUNT,
    ) -> Prediction:
        """Detect, track and score the faces in the selected `frames` of `video`. `thread_count` threads detect."""
        from forgery.inference.video_search import VideoSearch
        from forgery.media.frame_source import FrameSource

        frame_source = FrameSource.from_file(video) if isinstance(video, Path) else video
        search = VideoSearch(self.cropper, self.score_faces, self.decision_rule, progress, thread_count)
        return search(frame_source, frames)

    def score_faces(self, faces: Sequence[FaceObservation]) -> None:
        """Score the unscored `faces` in place, and release their `inputs`."""
        pending_faces = [face for face in faces if face.inputs]
        for start in range(0, len(pending_faces), self.scorer.batch_size):
            batch = pending_faces[start : start + self.scorer.batch_size]
            inputs = {name: np.array([face.inputs[name] for face in batch]) for name in batch[0].inputs}
            scores = self.score_batch(inputs)
            for index, face in enumerate(batch):
                face.inputs = {}
                face.logit = float(scores.logit[index])
                face.generated = None if scores.generated is None else float(scores.generated[index])
                face.class_logits = None if scores.class_logits is None else scores.class_logits[index].copy()
                face.map = None if scores.map is None else scores.map[index].copy()
                if self.keep_features and scores.features is not None:
                    face.features = scores.features[index].copy()

    def score_batch(self, inputs: dict[str, np.ndarray]) -> Scores:
        """Run the model on `inputs`, a batch of crops and the model's extras."""
        scores = self._run_scorer(inputs)
        if invalid_count := np.count_nonzero(~np.isfinite(scores.logit)):
            raise UserError(
                f"{invalid_count} of {len(scores.logit)} logits are NaN or infinite. "
                "The model's weights are corrupt, or its training diverged."
            )
        return scores

    def build_record(self, prediction: Prediction) -> PredictionRecord:
        """Return the predictions.jsonl record of `prediction`, without the file's path, hashes and overlays."""
        return self.decision_rule.build_record(prediction) | {
            "false_alarm_rate": self.metadata.calibration.false_alarm_rate,
            "trained_on": self.metadata.provenance["trained on"],
        }


def _score_each_batch(scorer: Scorer, batches: list[dict[str, np.ndarray]]) -> list[Scores]:
    return list(map(scorer, batches))
