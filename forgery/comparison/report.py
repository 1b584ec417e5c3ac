"""`forgery compare`: one table, ROC curves and paired tests."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from forgery.comparison.candidates import Candidate, load_candidates
from forgery.errors import UserError
from forgery.evaluation.chance import describe_chance_results
from forgery.evaluation.comparison import compute_paired_differences
from forgery.evaluation.metrics import MIN_BOOTSTRAP_IDENTITIES, Roc
from forgery.evaluation.videos import compute_frame_votes
from forgery.formats import FORMAT_VERSION
from forgery.protocols import PROTOCOL_DESCRIPTIONS, Protocol
from forgery.reports.captions import RowDescription, describe_rows
from forgery.reports.pages import DASH, Plot, Section, format_metric, write_page
from forgery.reports.plots import plot_roc
from forgery.reports.robustness import plot_robustness
from forgery.reports.tables import SEEN_NOTE, Column, Table, group_by_dataset
from forgery.storage.files import write_json

METHOD_DESCRIPTION = (
    "The difference is the first candidate's AUC minus the second's, "
    "with its 95% interval from a paired bootstrap over "
    "identities or videos. p is corrected for the number of pairs (Holm). "
    "The spread between seeds is not part of the test."
)


class Level(NamedTuple):
    """The faces or the videos of one dataset that all candidates scored."""

    dataset: str
    name: str  # "frame" or "video"
    scores: list[np.ndarray]  # of each candidate: (seeds, units)
    labels: np.ndarray
    identities: np.ndarray


def write_comparison(paths: list[Path], out: Path, as_given: bool = False, trust: Sequence[str] = ()) -> list[str]:
    """Write the comparison of `paths` to the directory `out`, and return the summary lines to print."""
    faces, candidates = load_candidates(paths, as_given, trust)
    missing_masks = {candidate.name: np.isnan(candidate.scores).any(axis=0) for candidate in candidates}
    is_common, names = ~np.any(list(missing_masks.values()), axis=0), list(missing_masks)
    protocols = list(dict.fromkeys(candidate.protocol for candidate in candidates if candidate.protocol))
    if "deepfakebench" in protocols and len(protocols) > 1:
        raise UserError(
            "Only some candidates were tested with protocol=deepfakebench. Retest the others with it. "
            f"Expected one protocol, got: {', '.join(protocols)}."
        )
    if not (levels := list(_iter_levels(faces, candidates, is_common, protocols[0]))):
        raise UserError(
            "The candidates have not scored the same reals and fakes. Faces are paired by their files' content, "
            f"not by name. Expected both classes among the {is_common.sum()} common faces of {', '.join(names)}."
        )
    table = _build_auc_table(
        levels, candidates, sorted({faces.dataset[row] for candidate in candidates for row in candidate.trained_on})
    )
    table.caption_note += f" Protocol: {'; '.join(PROTOCOL_DESCRIPTIONS[protocol] for protocol in protocols)}."
    pairs = [
        {
            "dataset": level.dataset,
            "level": level.name,
            **difference._asdict(),
            "a": names[difference.a],
            "b": names[difference.b],
            "same_method": candidates[difference.a].is_other_seed_of(candidates[difference.b]),
        }
        for level in levels
        for difference in compute_paired_differences(level.scores, level.labels, level.identities)
    ]
    notes = [
        f"{name} lacks {is_missing.sum()} of the {len(faces)} faces."
        for name, is_missing in missing_masks.items()
        if is_missing.any()
    ]
    for caveat in dict.fromkeys(caveat for candidate in candidates for caveat in candidate.caveats):
        notes.append(
            f"{', '.join(candidate.name for candidate in candidates if caveat in candidate.caveats)}: {caveat}"
        )
    notes += describe_chance_results(
        {
            name: metrics["test"]
            for candidate in candidates
            for name, metrics in zip(candidate.source_names, candidate.runs, strict=False)  # a score file has no runs
        }
    )
    overview = f"{len(candidates)} candidates, compared on the {is_common.sum()} faces that all of them scored."
    csv_row_headers = [
        {"row": candidate.name, "seeds": len(candidate.scores), "runs": ", ".join(candidate.source_names)}
        for candidate in candidates
    ]
    table.write_files(out, csv_row_headers, [overview, *notes])
    sections = [
        Section("AUC", f"The mean over seeds, ± their standard deviation. {table.caption_note}", table.format_rows()),
        Section(
            "Candidates",
            table=[{"Candidate": candidate.name, "What it is": candidate.description} for candidate in candidates],
        ),
        Section("ROC", "The first seed of each candidate.", plots=[_plot_level_roc(level, names) for level in levels]),
        Section("Pairs", METHOD_DESCRIPTION, list(map(_format_pair_row, pairs))),
    ]
    if plots := plot_robustness({candidate.name: candidate.runs for candidate in candidates}):
        text = "For the candidates that were tested with detector.robustness: the mean over seeds of each run."
        sections.append(Section("Robustness", text, plots=plots))
    conclusions = [
        _describe_best_candidate(level, list(map(np.mean, _compute_seed_aucs(level))), names, pairs) for level in levels
    ]
    write_page(out / "report.html", f"Comparison: {out.absolute().name}", [*conclusions, overview], notes, sections, {})
    aucs = [{column.name: column.means[row] for column in table.non_empty_columns} for row in range(len(candidates))]
    methods = [
        {
            "name": candidate.name,
            "seeds": len(candidate.scores),
            "runs": candidate.source_names,
            "lacks": int(missing_masks[candidate.name].sum()),
            "auc": auc,
        }
        for candidate, auc in zip(candidates, aucs, strict=True)
    ]
    write_json(
        out / "comparison.json",
        {"format": FORMAT_VERSION, "faces": int(is_common.sum()), "methods": methods, "pairs": pairs},
    )
    return [pd.DataFrame(table.format_rows()).to_string(index=False), *conclusions, overview, *notes]


def _iter_levels(
    faces: pd.DataFrame, candidates: list[Candidate], is_common: np.ndarray, protocol: Protocol
) -> Iterator[Level]:
    for dataset, subset in faces[is_common].groupby("dataset", sort=False):
        if subset.label.nunique() == 2 and not any(candidate.by_video[subset.index].any() for candidate in candidates):
            scores = [candidate.scores[:, subset.index] for candidate in candidates]
            yield Level(dataset, "frame", scores, subset.label.to_numpy(), subset.person.to_numpy())
        frames = subset[subset.video != ""]
        if frames.label.nunique() == 2:
            video_indices = frames.groupby(["label", "video"]).ngroup().to_numpy()
            votes = (compute_frame_votes(candidate.scores[:, frames.index], protocol) for candidate in candidates)
            means = [pd.DataFrame(seed_votes.T).groupby(video_indices).mean().to_numpy().T for seed_votes in votes]
            videos = frames.groupby(video_indices).first()
            yield Level(dataset, "video", means, videos.label.to_numpy(), videos.person.to_numpy())


def _compute_seed_aucs(level: Level) -> list[list[float]]:
    return [[Roc(scores, level.labels).auc for scores in seeds] for seeds in level.scores]


def _build_auc_table(levels: list[Level], candidates: list[Candidate], trained_on: list[str]) -> Table:
    columns = [
        Column(f"{level.dataset}: {level.name.title()}", level.dataset, level.name.title(), _compute_seed_aucs(level))
        for level in levels
    ]
    row_headers = [{"Method": candidate.name, "Seeds": len(candidate.scores)} for candidate in candidates]
    if any(len(candidate.source_names) > 1 for candidate in candidates):
        for cells, candidate in zip(row_headers, candidates, strict=True):
            cells["Runs"] = ", ".join(candidate.source_names)
    latex_row_headers, description = describe_rows(
        [
            RowDescription(candidate.title, [metrics["about"] for metrics in candidate.runs] or [{}])
            for candidate in candidates
        ],
        list(dict.fromkeys(level.dataset for level in levels)),
    )
    columns = group_by_dataset(columns, trained_on)
    return Table("Comparison of detectors", row_headers, columns, SEEN_NOTE, latex_row_headers, description)


def _describe_best_candidate(level: Level, aucs: Sequence[Any], names: list[str], pairs: list[dict[str, Any]]) -> str:
    """Name the candidate with the highest of `aucs`, and state whether its differences are significant."""
    leaders = [name for name, auc in zip(names, aucs, strict=True) if math.isclose(auc, max(aucs), abs_tol=1e-12)]
    level_label, best = f"{level.dataset}, by {level.name}", leaders[0]
    if len(leaders) > 1:
        return f"{level_label}: {' and '.join(leaders)} share the highest AUC, {max(aucs):.3f}."
    level_pairs = [pair for pair in pairs if (pair["dataset"], pair["level"]) == (level.dataset, level.name)]
    best_pairs = [pair for pair in level_pairs if best in (pair["a"], pair["b"])]
    p_values = [pair["p"] for pair in best_pairs if not pair["same_method"]]
    if not p_values:
        significance = "The runs differ only in their seed, so its lead is variance between seeds, not a better method."
    elif None in p_values:
        significance = f"No test was run, as that needs {MIN_BOOTSTRAP_IDENTITIES} identities or videos."
    elif len(names) == 2:
        significance = f"Its lead is {'' if p_values[0] < 0.05 else 'not '}significant at p < 0.05."
    else:
        significance = f"It beats {sum(p < 0.05 for p in p_values)} of the {len(p_values)} others at p < 0.05."
    return f"{level_label}: {best} has the highest AUC, {max(aucs):.3f}. {significance}"


def _format_pair_row(pair: dict[str, Any]) -> dict[str, str]:
    difference = format_metric({"it": pair["difference"], "it_interval": pair["interval"]}, "it").replace("–", " to ")
    row = {"Dataset": pair["dataset"], "Level": pair["level"], "First": pair["a"], "Second": pair["b"]}
    return row | {
        "Difference": difference,
        "p": DASH if pair["p"] is None else f"{pair['p']:.2g}",
        "Remark": "Only the seed differs" if pair["same_method"] else "",
    }


def _plot_level_roc(level: Level, names: list[str]) -> Plot:
    curves = {name: Roc(seeds[0], level.labels).sample_curve() for name, seeds in zip(names, level.scores, strict=True)}
    return plot_roc(curves, f"{level.dataset}, by {level.name}")
