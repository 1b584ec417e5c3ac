"""Interface text that describes a prediction record to a non-technical reader."""

from forgery.reports import PredictionRecord
from forgery.reports.score_scale import ScoreScale
from forgery.reports.timeline import format_timestamp
from forgery.reports.verdicts import count_labels, format_label_counts, get_decisions

FAKE_TYPE_DESCRIPTIONS = {
    "edited": " It looks like a real face that was changed, as by a face swap or lip-sync.",
    "generated": " The whole face looks made by an image generator.",
}
FLAG_DESCRIPTIONS = {
    "too_small": "it is too small",
    "too_blurred": "it is too blurred",
    "too_dark": "it is too dark",
    "too_few_frames": "it shows too briefly",
    "unfamiliar": "its light or texture is unlike the faces that the detector was checked on",
}


def describe_decision(decision: PredictionRecord, thresholds: PredictionRecord) -> str:
    """Explain the verdict in `decision`, the record of a face or of a track in a video."""
    if decision["verdict"] == "fake":
        return (
            f"Few real faces score this high, so it is probably fake.{FAKE_TYPE_DESCRIPTIONS.get(decision['kind'], '')}"
        )
    if decision["verdict"] == "real":
        return "No sign of forgery was found. Few of the fakes that the detector knows score this low."
    if "uncertain" in decision["flags"] and not thresholds["real"]:
        return "The score is too low to call it fake, and this detector has not been set up to call faces real."
    if "uncertain" in decision["flags"] and decision["score"] < thresholds["real"]:
        return "Mostly it looks real, but for a moment it scores much higher. Look at that moment on the timeline."
    if "uncertain" in decision["flags"]:
        return "Both real and fake faces get scores like these, so the detector cannot tell."
    if decision["flags"]:
        return f"This face cannot be judged, as {' and '.join(FLAG_DESCRIPTIONS[flag] for flag in decision['flags'])}."
    return "This detector gives scores, but has not been set up to call them real or fake."


def describe_record(record: PredictionRecord) -> str:
    if record["status"] != "ok":
        return f"It could not be judged: {record.get('reason', 'no face was found in it')}."
    decisions = get_decisions(record)
    singular, plural = ("person", "people") if "tracks" in record else ("face", "faces")
    summary = f"{len(decisions)} {plural}: {format_label_counts(count_labels(record))}."
    if len(decisions) == 1:
        summary = f"One {singular}. {describe_decision(decisions[0], record['thresholds'])}"
    if record.get("faceless_frames"):
        summary += f" {record['faceless_frames']} of the {record['frames']} frames that were checked show no face."
    return f"{summary} Note: {record['reason']}." if "reason" in record else summary


def describe_thresholds(record: PredictionRecord, scale: ScoreScale) -> str:
    """State the thresholds that this file was classified with, which depend on its number of faces."""
    thresholds, text = record["thresholds"], "Scores run from 0 to 1."
    if thresholds["fake"] is None:
        return text
    text += f" In this file, a face is called fake above {scale.format_score(thresholds['fake'])}"
    text += f", and real below {scale.format_score(thresholds['real'])}." if thresholds["real"] else "."
    if len(record["faces"]) > 1:
        text += " The more faces a file shows, the higher a score must be, as each is another chance of a false alarm."
    return text


def describe_segments(record: PredictionRecord, track: int) -> str:
    intervals = [
        f"{format_timestamp(segment['start'])} to {format_timestamp(segment['end'])}"
        for segment in record["segments"]
        if segment["track"] == track
    ]
    return f"Called fake from {', and from '.join(intervals)}." if intervals else ""
