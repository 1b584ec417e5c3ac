"""Measure `forgery calibrate` followed by `forgery adapt` on the files held out from random samples of examples.

python scripts/adaptation_false_alarms.py EXCERPT CACHE_DIRECTORY [--known DIRECTORY]

EXCERPT and DIRECTORY hold real/ and fake/. Each file is scored once, and files that the detector trained on are
excluded. Both commands get the same reals. A score above the threshold counts as fake, even if a flag would withhold
the verdict. `--known` adds the AUC on a fake type that the detector already knew.
"""

import argparse
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from forgery.adaptation.adapt import adapt_metadata, merge_related_groups, validate_shortcuts
from forgery.adaptation.calibrate import calibrate_metadata
from forgery.adaptation.examples import load_examples, score_main_faces
from forgery.data.cache.prepare import CropDataset
from forgery.detection.checkpoint import DetectorMetadata, load_detector_checkpoint
from forgery.detection.model_path import resolve_model_path
from forgery.detection.output import Output, to_two_class_logits
from forgery.detection.scoring import compute_scores
from forgery.errors import UserError
from forgery.evaluation.metrics import Roc
from forgery.inference.detector import Detector
from forgery.inference.loading import load_scorer
from forgery.media.files import list_media_files
from forgery.storage.files import compute_sha256, compute_stable_hash, write_atomically

EXAMPLES_PER_CLASS = 20
FRAMES_PER_VIDEO = 4


def load_scored_files(run: Path, metadata: DetectorMetadata, directory: Path, cache_directory: Path) -> CropDataset:
    """Return the logits and features of the files in `directory`, cached by the paths and the weights of `run`."""
    reals, fakes = (list_media_files(directory.absolute() / name) for name in ("real", "fake"))
    cache_key = compute_stable_hash(f"{compute_sha256(resolve_model_path(run))} {reals} {fakes}")
    cache_path = cache_directory / f"{cache_key:016x}.pickle"
    if not cache_path.exists():
        data = merge_related_groups(load_examples(reals, fakes, metadata))
        data = score_main_faces(data, Detector(load_scorer(run)), FRAMES_PER_VIDEO)
        with write_atomically(cache_path) as temporary_path:
            temporary_path.write_bytes(pickle.dumps(data))
    data = pickle.loads(cache_path.read_bytes())
    real_count, fake_count = np.bincount(data.manifest.label)
    print(f"{directory}: {real_count} reals and {fake_count} fakes.", *data.notes)
    return data


def compute_logits(data: CropDataset, metadata: DetectorMetadata) -> np.ndarray:
    """Return each file's mean logit, with the added outputs of `metadata` applied to its cached logits."""
    logits = []
    for track in data.manifest.observations:
        base_logits = to_two_class_logits(torch.tensor([face.logit for face in track]))
        output = Output(base_logits, features=torch.tensor(np.array([face.features for face in track])))
        logits.append(float(compute_scores(output, metadata)["logit"].mean()))
    return np.array(logits)


def compute_metrics(data: CropDataset, metadata: DetectorMetadata) -> dict[str, float]:
    logits, labels, calibration = compute_logits(data, metadata), data.manifest.label.to_numpy(), metadata.calibration
    scores = calibration.to_score(logits)
    return {
        "reals called fake": np.mean(scores[labels == 0] > calibration.threshold),
        "reals called real": np.mean(scores[labels == 0] < calibration.effective_real_threshold),
        "fakes called fake": np.mean(scores[labels == 1] > calibration.threshold),
        "fakes called real": np.mean(scores[labels == 1] < calibration.effective_real_threshold),
        "AUC": Roc(logits, labels).auc,
    }


def draw_examples(data: CropDataset, seed: int) -> tuple[CropDataset, CropDataset]:
    """Return examples from distinct groups within each class, and the files of all other groups."""
    manifest = data.manifest
    shuffled = manifest.sample(frac=1, random_state=seed).drop_duplicates(["label", "group"])
    drawn = shuffled.groupby("label").head(EXAMPLES_PER_CLASS)
    return data.filter_rows(manifest.index.isin(drawn.index)), data.filter_rows(~manifest.group.isin(drawn.group))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("excerpt", type=Path)
    parser.add_argument("cache_directory", type=Path)
    parser.add_argument("--known", type=Path)
    parser.add_argument("--run", type=Path, default=Path("pretrained"))
    parser.add_argument("--draws", type=int, default=40)
    parser.add_argument("--false-alarm-rate", type=float, default=0.05)
    options = parser.parse_args()
    metadata = load_detector_checkpoint(options.run)[0]
    if metadata.added_outputs or metadata.score != "softmax":
        parser.error("--run must have detector.score=softmax, and must not be adapted already")
    data = load_scored_files(options.run, metadata, options.excerpt, options.cache_directory)
    known = options.known and load_scored_files(options.run, metadata, options.known, options.cache_directory)
    rows, refusal_count = [], 0
    for seed in range(options.draws):
        examples, held_out = draw_examples(data, seed)
        reals = examples.filter_rows(examples.manifest.label == 0)
        stages = {"calibrate": calibrate_metadata(metadata, reals, options.false_alarm_rate)[0]}
        try:
            stages["adapt"] = adapt_metadata(stages["calibrate"], validate_shortcuts(examples)).metadata
        except UserError as error:
            print(f"Draw {seed}: {error}")
            refusal_count += 1
        for stage, stage_metadata in stages.items():
            rows.append({"after": stage, **compute_metrics(held_out, stage_metadata)})
            if known:
                known_metrics = compute_metrics(known, stage_metadata)
                rows[-1] |= {f"known: {name}": known_metrics[name] for name in ("reals called fake", "AUC")}
    print(pd.DataFrame(rows).groupby("after", sort=False).agg(["mean", "sem"]).T.unstack().round(3).to_string())
    print(f"Stated rate: {options.false_alarm_rate:.1%}. `adapt` refused {refusal_count} of {options.draws} draws.")


if __name__ == "__main__":
    main()
