"""Patterns for the metric names under `test` in metrics.json, grouped by optimisation direction."""

import re
from collections.abc import Collection

HIGHER_IS_BETTER = (
    r"(video_)?(auc|ap|tdr_1e-[34])|detection_rate|iou|cosine|pbca|pixel_(auc|ap|f1)|macro_f1|open_set_auroc"
    r"|csim(_of_\w+)?"
)
ERROR_RATES = r"(video_)?eer|false_alarm_rate"
CUSTOM_FRACTIONS = r"accuracy|f1|precision|recall|calibration_error"  # the options of conf/metrics
LOWER_IS_BETTER = (
    r"loss|iinc|fid|(mask_|face_)?l1(_\w+)?|(skin_colour|pose|expression|eyelid)_error(_of_\w+)?"
    r"|organ_distance_to_source"
)
UNRANKED = r"(video_)?n_\w+|(organ_distance|csim)_to_target|csim_to_other_people\w*"
SUBSET_PREFIXES = r"by_(dataset|kind|family|column\.[^.]+)\..+\.|val\."
PREFIXES = rf"({SUBSET_PREFIXES}|maps\.(all|real|fake|partial|complete)\.|map_as_score\.)?"
COMPLEXITY_METRICS = ("parameters", "trainable_parameters", "flops")
ATTRIBUTION_METRICS = r"attribution\.(accuracy|macro_f1|open_set_auroc)"
# The other keys under `test`, and the columns of scores.csv.
RESERVED_NAMES = (
    r"\w+_(interval|reason|low|high)|by_\w+|maps|map_(as_score|mean|thresholds)|roc|files|reals_from|attribution|custom_metrics|lower_is_better|val"
    r"|about|trained_on|held_out_auc|dataset|name|frame|person|video|(top_|predicted_)?kind|label|whole|score|logit"
    r"|has_mask|family|digest|confidence|unit|vote"
)


def is_metric(path: str, custom_names: Collection[str] = ()) -> bool:
    """Return whether `path` is that of a built-in metric, or of one of `custom_names`."""
    patterns = [f"{PREFIXES}({HIGHER_IS_BETTER}|{ERROR_RATES}|{LOWER_IS_BETTER}|{UNRANKED})", ATTRIBUTION_METRICS]
    patterns += COMPLEXITY_METRICS
    patterns += [f"({SUBSET_PREFIXES})?{re.escape(name)}" for name in custom_names]
    return any(re.fullmatch(pattern, path) for pattern in patterns)


def is_reserved_name(name: str) -> bool:
    return is_metric(name) or bool(re.fullmatch(RESERVED_NAMES, name))


def is_fraction(name: str) -> bool:
    return not name.startswith("csim") and bool(
        re.fullmatch(f"{HIGHER_IS_BETTER}|{ERROR_RATES}|{CUSTOM_FRACTIONS}", name)
    )


def is_lower_better(name: str) -> bool:
    return name in COMPLEXITY_METRICS or bool(re.fullmatch(f"{ERROR_RATES}|{LOWER_IS_BETTER}", name))
