"""The viewer's second tab: a run's test faces, filtered by dataset, fake type and outcome."""

import math
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from forgery.inference.detector import Detector
from forgery.media.files import is_video
from forgery.media.images import to_jpeg
from forgery.reports.overlays import draw_face_panels
from forgery.reports.pages import get_colourbar_url, to_data_url
from forgery.reports.score_scale import select_precision
from forgery.viewer.rendering import render_template

if TYPE_CHECKING:  # it imports torch, which an ONNX file does not need
    from forgery.engine.scored_faces import ScoredFaces

PAGE_SIZE = 12
OUTCOMES = {  # keyed by (label, score > threshold)
    (0, True): "real, called fake",
    (1, False): "fake, missed",
    (0, False): "real, not accused",
    (1, True): "fake, caught",
}


class TestFaceBrowser:
    def __init__(self, detector: Detector, scores: pd.DataFrame, faces: "ScoredFaces") -> None:
        self.detector, self.scores, self.faces = detector, scores, faces
        self._get_panels_url = lru_cache(maxsize=512)(self._render_panels)

    @property
    def choices(self) -> dict[str, list[str]]:
        fake_types = self.scores.kind[self.scores.label == 1].unique()
        return {
            "dataset": list(self.scores.dataset.unique()),
            "kind": list(fake_types),
            "outcome": list(OUTCOMES.values()),
        }

    @property
    def initial_threshold(self) -> float:
        """Return the model's threshold, rounded to the fewest digits that change no face's outcome."""
        threshold = self.detector.metadata.calibration.threshold or 0.5
        return round(threshold, select_precision(self.scores.score.tolist(), [threshold]))

    def render_html(self, dataset: str, fake_type: str, outcome: str, threshold: float, page: int) -> str:
        """Render one page of faces, largest errors first.

        An empty filter matches all rows. `fake_type` also selects the reals of the datasets that contain it.
        """
        rows = self.scores[self.scores.dataset == dataset] if dataset else self.scores
        if fake_type:
            is_matching_real = (rows.label == 0) & rows.dataset.isin(rows.dataset[rows.kind == fake_type])
            rows = rows[(rows.kind == fake_type) | is_matching_real]
        rows = rows.assign(outcome=[OUTCOMES[pair] for pair in zip(rows.label, rows.score > threshold, strict=True)])
        counts = {name: int((rows.outcome == name).sum()) for name in OUTCOMES.values()}
        rows = rows[rows.outcome == outcome] if outcome else rows
        sorted_rows = rows.iloc[np.argsort(np.where(rows.label, 1, -1) * (rows.score - threshold).to_numpy())]
        page_count = max(math.ceil(len(rows) / PAGE_SIZE), 1)
        page = min(max(page, 1), page_count)
        faces = [
            (self._get_panels_url(row_index), _format_caption(face, threshold))
            for row_index, face in sorted_rows[PAGE_SIZE * (page - 1) : PAGE_SIZE * page].iterrows()
        ]
        return render_template(
            "test_faces.html",
            counts=counts,
            faces=faces,
            page=page,
            page_count=page_count,
            colourbar_url=get_colourbar_url(),
        )

    def _render_panels(self, row_index: int) -> str:
        sample = self.faces.get_sample(row_index)
        inputs = {name: tensor.numpy()[None] for name, tensor in {"images": sample.image, **sample.extras}.items()}
        maps, (image, mask) = self.detector.score_batch(inputs).map, self.faces[row_index]
        return to_data_url(to_jpeg(draw_face_panels(image, mask, None if maps is None else maps[0])), "jpeg")


def _format_caption(face: pd.Series, threshold: float) -> str:
    score = f"score {face['score']:.{select_precision([face['score']], [threshold])}f}"
    frame = f", frame {face['frame']}" if face["frame"] > 0 or is_video(face["name"]) else ""
    fake_type = face["kind"] if face["label"] else ""
    return f"{'; '.join(filter(None, [face['outcome'], fake_type, score]))}\n{face['dataset']}: {face['name']}{frame}"
