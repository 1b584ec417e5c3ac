"""The image galleries of a detector's report: map examples (Fig. 11) and the worst failures (Fig. 8)."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
import torch
from pytorch_lightning.utilities import move_data_to_device
from torch.utils.data import default_collate

from forgery.data.dataset import Sample
from forgery.data.sampling import SampleRequest
from forgery.detection.module import DetectorModule
from forgery.detection.scoring import score_batch
from forgery.media.images import write_image
from forgery.reports.overlays import draw_face_panels
from forgery.reports.wandb_images import FaceLayers, save_layers
from forgery.training.datamodule import EvalSet

FACES_PER_FAKE_TYPE = 3
MAX_FAKE_TYPES = 12


def save_galleries(
    detector: DetectorModule, test_set: EvalSet, scores: pd.DataFrame, output_directory: Path
) -> list[dict[str, Any]]:
    """Write the gallery images and return their descriptions. Their maps are recomputed to save memory."""
    scores = scores[scores.kind.isin(scores.kind.value_counts().index[:MAX_FAKE_TYPES])]
    error_margin = scores.logit * np.where(scores.label == 1, -1, 1)
    is_misclassified = (scores.score > (detector.metadata.calibration.threshold or 0.5)) != (scores.label == 1)
    ordered_scores_by_gallery = {
        "examples": ("Examples, drawn at random", scores.sample(frac=1, random_state=0)),
        "failures": (
            "The worst failures",
            scores.loc[error_margin[is_misclassified].sort_values(ascending=False).index],
        ),
    }
    caption = "Face, true mask (grey if unknown) and attention map." if "map_mean" in scores else "Face and true mask."
    galleries = []
    for name, (title, ordered_scores) in ordered_scores_by_gallery.items():
        selected_scores = (
            ordered_scores.groupby("kind").head(FACES_PER_FAKE_TYPE).sort_values(["label", "kind"], kind="stable")
        )
        images = []
        for index, (row, face) in enumerate(selected_scores.iterrows()):
            prefix = f"pictures/{name}_{index:02}"
            sample = test_set.samples[SampleRequest(*test_set.requests[row].tolist())]
            layers = compute_face_layers(detector, sample)
            attention = None if layers.predicted is None else layers.predicted / 255
            panels = draw_face_panels(layers.face, layers.true, attention)
            write_image(output_directory / f"{prefix}.jpg", panels, quality=90)
            images.append(
                {
                    "file": f"{prefix}.jpg",
                    "text": _format_caption(face),
                    "columns": _get_table_columns(face),
                    "layers": save_layers(layers, output_directory, prefix),
                }
            )
        galleries.append({"name": name, "title": title, "caption": caption, "pictures": images})
    return galleries


@torch.inference_mode()
def compute_face_layers(detector: DetectorModule, sample: Sample) -> FaceLayers:
    """Return the face in `sample`, or a clip's middle frame, with both maps at its resolution."""
    batch = move_data_to_device(default_collate([sample]), detector.device)
    maps = score_batch(detector.eval().network, detector.metadata, batch.image, batch.extras).get("map")
    face = (sample.image[len(sample.image) // 2] if sample.image.ndim == 4 else sample.image).numpy()
    layers = FaceLayers(face, true=sample.mask.numpy() if sample.has_mask else None)
    if maps is None:
        return layers
    values = cv2.resize(maps[0].float().cpu().numpy(), face.shape[1::-1], interpolation=cv2.INTER_LINEAR)
    return layers._replace(predicted=(255 * values.clip(0, 1)).round().astype(np.uint8))


def _get_table_columns(face: pd.Series) -> dict[str, Any]:
    """Return the sortable columns of `face` in wandb's image table."""
    return {
        "score": float(face.score),
        "label": "fake" if face.label == 1 else "real",
        "fake type": face.kind if face.label == 1 else None,
        "dataset": face.dataset,
        "file": face["name"],
    }


def _format_caption(face: pd.Series) -> str:
    map_metrics = f", IINC {face.iinc:.2f}, PBCA {face.pbca:.2f}" if face.get("has_mask") else ""
    return f"{face.kind}: score {face.score:.2f}{map_metrics}\n{face['name']}"
