"""The verdicts of `forgery predict` for the test files. They use all faces of a file, and can be withheld."""

from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from pytorch_lightning import Trainer

from forgery.console import track_progress
from forgery.data.cache.prepare import CropDataset
from forgery.detection.module import DetectorModule
from forgery.engine.session import Session
from forgery.environment import CPU_COUNT
from forgery.inference.batch import score_files
from forgery.inference.detector import Detector
from forgery.inference.prediction import FaceObservation, Prediction
from forgery.inference.torch_scorer import TorchScorer
from forgery.reports import PredictionRecord
from forgery.training.cluster import count_ranks_sharing_cpus, gather_objects
from forgery.training.module import Results

FILE_KEY_COLUMNS = ["dataset", "name", "label"]


def predict_file_verdicts(
    session: Session, module: DetectorModule, data: CropDataset, results: Results
) -> pd.DataFrame:
    """Return one row per test file, for a random sample of at most `detector.verdict_files` files per dataset.

    Every rank must call it.
    """
    scorer = TorchScorer(module.metadata, module.network, session.trainer.strategy.root_device)
    detector = Detector(scorer, keep_features=False)
    manifest = data.manifest.assign(face_index=np.arange(len(data.manifest)))
    # These rows reuse their crop's logit: test blends have no file, and rendered faces are cropped by known landmarks.
    manifest["is_crop"] = manifest.has_known_landmarks | manifest.get("pseudo_fake", False)
    files = pd.concat(
        [manifest.drop_duplicates(FILE_KEY_COLUMNS), _select_faceless_files(data, session.settings.stage)],
        ignore_index=True,
    )
    files = (
        files.sample(frac=1, random_state=0)
        .groupby("dataset")
        .head(session.settings.detector.verdict_files)
        .sort_index()
    )
    records = {
        row: detector.build_record(_build_crop_prediction(results, int(files.face_index[row])))
        for row in files.index[files.is_crop]
    }
    records |= _predict_on_all_ranks(detector, files.path[~files.is_crop], session.trainer)
    verdicts = pd.DataFrame.from_dict(records, orient="index", columns=["status", "score", "verdict", "flags"])
    verdicts = verdicts.assign(flags=verdicts["flags"].map(" ".join), score=verdicts.score.astype(float))
    if module.metadata.attribution:
        verdicts["predicted_kind"] = [record["kind"] for record in records.values()]
    return files[[*FILE_KEY_COLUMNS, "person", "kind"]].join(verdicts)


def _predict_on_all_ranks(detector: Detector, paths: pd.Series, trainer: Trainer) -> dict[int, PredictionRecord]:
    """Return the records of `paths` by their index. Each rank predicts its shard of them."""
    shard, records = paths.iloc[trainer.global_rank :: trainer.world_size], {}
    if len(shard):
        core_count = max(CPU_COUNT // count_ranks_sharing_cpus(trainer), 1)
        files = chain.from_iterable(score_files(detector, list(map(Path, shard)), "auto", core_count))
        tracked_files = track_progress(files, "Predicting", len(shard)) if trainer.is_global_zero else files
        for row, file in zip(shard.index, tracked_files, strict=True):
            records[row] = detector.build_record(file.prediction) | {"faces": None}
    return {row: record for rank_records in gather_objects(trainer, records) for row, record in rank_records.items()}


def _select_faceless_files(data: CropDataset, stage: str) -> pd.DataFrame:
    """Return the test files that yielded no crop. With a seeded split, such files have no split and are omitted."""
    skipped = pd.DataFrame(data.skipped, columns=[*FILE_KEY_COLUMNS, "path", "person", "kind", "split"]).astype(
        {"label": int}
    )
    is_tested = skipped.dataset.isin(data.manifest.dataset) & ((skipped.split == "test") | (stage == "test"))
    return skipped[is_tested].assign(is_crop=False)


def _build_crop_prediction(results: Results, face_index: int) -> Prediction:
    zeros = np.zeros(4)
    face = FaceObservation(zeros, zeros, 0, {}, [], zeros, logit=float(results["logit"][face_index]))
    face.class_logits = results["class_logits"][face_index] if "class_logits" in results else None
    return Prediction([face])
