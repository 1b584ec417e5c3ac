"""An HTML timeline of a video's scores, with one line per track and the fake segments highlighted."""

import math

from forgery.reports import PredictionRecord
from forgery.reports.pages import render_template
from forgery.reports.score_scale import ScoreScale
from forgery.reports.verdicts import get_decision_label

TRACK_COLOURS = ("#1f4fbf", "#7a2fa8", "#0b7a75", "#a85a00", "#3d3d3d", "#b0246d")


def format_timestamp(seconds: float) -> str:
    minutes, remainder = divmod(round(seconds, 1), 60)
    return f"{minutes:.0f}:{remainder:04.1f}" if minutes else f"{remainder:.1f} s"


def compute_axis_seconds(record: PredictionRecord) -> float:
    """Return the length of the time axis for a video's `record`."""
    return max(record["seconds"], *(face["end"] for face in record["faces"]), 0.1)


def render_timeline(record: PredictionRecord, peak_frame_index: int) -> str:
    """Render the timeline of a video's `record`, with `peak_frame_index` marked as the most suspect frame."""
    duration, scale = compute_axis_seconds(record), ScoreScale.from_record(record)
    peak_seconds = next(face["seconds"] for face in record["faces"] if face["frame"] == peak_frame_index)
    return render_template(
        "timeline.html",
        scale=scale,
        tracks=[_build_track(record, track, scale, duration) for track in record["tracks"]],
        segments=[
            (100 * segment["start"] / duration, 100 * segment["end"] / duration) for segment in record["segments"]
        ],
        segment_numbers=sorted({segment["track"] + 1 for segment in record["segments"]}),
        ticks=[format_timestamp(duration * percent / 100) for percent in range(0, 101, 25)],
        peak_percent=100 * peak_seconds / duration,
        peak_timestamp=format_timestamp(peak_seconds),
    )


def _build_track(
    record: PredictionRecord, track: PredictionRecord, scale: ScoreScale, duration: float
) -> dict[str, str]:
    """Return the legend and the SVG paths of `track`, in percent. Each score is drawn while its frame is displayed."""
    max_interval = 2.5 * duration / max(record["frames"] - 1, 1)  # a longer interval breaks the line
    line, dots, previous_end = "", "", -math.inf
    for face in record["faces"]:
        if face["track"] == track["track"]:
            point = f"{100 * face['seconds'] / duration:.2f},{100 - scale.to_percent(face['score']):.2f}"
            command = "M" if face["seconds"] - previous_end > max_interval else "L"
            line += f"{command}{point}H{100 * face['end'] / duration:.2f}"
            dots += f"M{point}h0"
            previous_end = face["end"]
    return {
        "legend": f"Person {track['track'] + 1}: {get_decision_label(track)}",
        "colour": TRACK_COLOURS[track["track"] % len(TRACK_COLOURS)],
        "line": line,
        "dots": dots,
    }
