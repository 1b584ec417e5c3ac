"""The HTML report, the timeline pages and the terminal summary of `forgery predict`."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from forgery.inference.overlays import find_highest_scoring_frame
from forgery.inference.quality import describe_missing_verdict
from forgery.inference.scorer import ModelMetadata
from forgery.media.images import downscale_image, read_image, to_jpeg
from forgery.reports import PredictionRecord
from forgery.reports.pages import (
    DASH,
    Section,
    describe_decision_rule,
    get_colourbar_url,
    render_template,
    to_data_url,
    write_page,
)
from forgery.reports.score_scale import select_precision
from forgery.reports.timeline import format_timestamp, render_timeline
from forgery.reports.verdicts import NOT_JUDGED, Badge, count_labels

MAX_THUMBNAILS = 24
THUMBNAIL_HEIGHT_PIXELS = 200
MAX_TERMINAL_ROWS = 20
DISCLAIMER = "A detector knows only the kinds of forgery and of picture that it was trained on. A score is no proof."
RAISED_THRESHOLD_NOTE = "A video, or an image with more faces, has a higher threshold: see the column “Fake above”."
LINK_FIELDS = {"overlay": "overlay", "timeline": "timeline", "video": "overlay_video"}


class ReportRow(NamedTuple):
    path: str
    status: str
    verdict: str | None
    score: float | None
    fake_threshold: float | None
    description: str
    face_count: int
    links: dict[str, str]

    @classmethod
    def from_record(cls, record: PredictionRecord) -> Self:
        links = {name: record[field] for name, field in LINK_FIELDS.items() if record.get(field)}
        face_count = len(record.get("tracks") or record["faces"])
        return cls(
            record["path"],
            record["status"],
            record["verdict"],
            record["score"],
            record["thresholds"]["fake"] if record["status"] == "ok" else None,
            describe_result(record),
            face_count,
            links,
        )

    @property
    def outcome(self) -> str:
        """Return the category under which the summary counts this file, and the report filters it."""
        return self.verdict or ("no verdict" if self.status == "ok" else self.status.replace("_", " "))

    @property
    def formatted_score(self) -> str:
        return self._format_score(self.score)

    @property
    def formatted_threshold(self) -> str:
        return self._format_score(self.fake_threshold)

    def _format_score(self, score: float | None) -> str:
        if score is None:
            return DASH
        return f"{score:.{select_precision([self.score or 0], [self.fake_threshold])}f}"


@dataclass(frozen=True)
class PredictionSummary:
    rows: list[ReportRow]  # failures first, then by descending score

    @property
    def statuses(self) -> set[str]:
        return {row.status for row in self.rows}

    def count_outcomes(self) -> list[tuple[str, int]]:
        return Counter(row.outcome for row in self.rows).most_common()

    def format_counts(self) -> str:
        return ", ".join(f"{count} {outcome}" for outcome, count in self.count_outcomes())

    @property
    def terminal_lines(self) -> list[str]:
        """Return one line per file, or only the first failures if there are more than `MAX_TERMINAL_ROWS` files."""
        rows = self.rows
        if len(rows) > MAX_TERMINAL_ROWS:
            rows = [row for row in rows[:MAX_TERMINAL_ROWS] if row.score is None]
        return [f"{row.formatted_score:>5}  {row.path}: {row.description}" for row in rows]


def describe_result(record: PredictionRecord) -> str:
    if record["status"] != "ok":
        return f"failed: {record.get('reason', 'no face was found')}"
    description = record["verdict"] or f"no verdict, {describe_missing_verdict(record['flags'])}"
    if record.get("kind"):
        description += f" ({record['kind']})"
    if segments := record.get("segments"):
        description += f", from {format_timestamp(segments[0]['start'])} to {format_timestamp(segments[0]['end'])}"
        if len(segments) > 1:
            description += f" (the first of {len(segments)} segments)"
    label_counts = count_labels(record)
    if 0 < label_counts[NOT_JUDGED] < label_counts.total():
        noun = "people" if "tracks" in record else "faces"
        description += f"; {label_counts[NOT_JUDGED]} of {label_counts.total()} {noun} not judged"
    if record.get("faceless_frames"):
        description += f"; no face in {record['faceless_frames']} of {record['frames']} frames"
    return f"{description}; {record['reason']}" if "reason" in record else description


def render_timeline_page(record: PredictionRecord) -> str:
    return render_template(
        "timeline_page.html",
        title=Path(record["path"]).name,
        path=record["path"],
        badge=Badge.from_record(record),
        description=describe_result(record),
        timeline=render_timeline(record, find_highest_scoring_frame(record)),
    )


def write_prediction_report(
    metadata: ModelMetadata, records: Iterable[PredictionRecord], notes: Sequence[str], output_directory: Path
) -> PredictionSummary:
    rows = sorted(
        map(ReportRow.from_record, records), key=lambda row: (row.score is not None, -(row.score or 0), row.path)
    )
    summary = PredictionSummary(rows)
    thumbnails = [
        (
            _build_thumbnail_url(output_directory / row.links["overlay"]),
            f"{row.formatted_score} {row.verdict or 'no verdict'}\n{row.path}",
        )
        for row in [row for row in rows if "overlay" in row.links][:MAX_THUMBNAILS]
    ]
    script = render_template("predictions.js")
    decision_rule = describe_decision_rule(metadata.calibration, metadata.threshold_set_on)
    if metadata.calibration.threshold is not None:
        decision_rule = f"For an image with one face: {decision_rule} {RAISED_THRESHOLD_NOTE}"
    write_page(
        output_directory / "report.html",
        f"Predictions: {output_directory.absolute().name}",
        [summary.format_counts()],
        [DISCLAIMER, *notes],
        [Section("Highest scores", images=thumbnails, colourbar_url=get_colourbar_url())] if thumbnails else [],
        metadata.provenance | {"verdicts": decision_rule},
        "predictions.html",
        rows=sorted(rows, key=lambda row: (row.verdict != "fake", row.score is None)),
        outcome_counts=summary.count_outcomes(),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),  # the CSP allows only this one
    )
    return summary


def _build_thumbnail_url(path: Path) -> str:
    image = read_image(path)
    width = max(round(image.shape[1] * THUMBNAIL_HEIGHT_PIXELS / image.shape[0]), 1)
    return to_data_url(to_jpeg(downscale_image(image, (width, THUMBNAIL_HEIGHT_PIXELS))), "jpeg")
