"""Losses at a fixed seed, as 0.1.0 computed them (0.2.0 for the default VFRN). A mismatch means the method changed."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from forgery.faces import landmark_indices
from forgery.generation.inputs import to_uint8
from forgery.generation.pairs import PairDataset, sample_colour_gains
from tests.helpers import TINY_DETECTOR, TINY_GENERATOR, run_training

TRACES = json.loads((Path(__file__).parent / "loss_traces.json").read_text())


def fit_faces_jointly(dataset, rows, rng):
    """Load training faces as the traced releases did: with one fit for the pair, instead of a cached fit per face."""
    images, _, landmarks = zip(*(dataset.crops[row] for row in rows), strict=True)
    lookup_table = to_uint8(np.linspace(0, 1, 256)[:, None, None] * sample_colour_gains(rng, 0.6))
    images = [cv2.LUT(image, lookup_table) for image in images]
    if rng.random() < 0.5:
        images = [cv2.flip(image, 1) for image in images]
        landmarks = [points[landmark_indices.MIRRORED] * [-1, 1] + [len(images[0]), 0] for points in landmarks]
    return dataset.reconstructor(images, landmarks)


@pytest.mark.parametrize("name", TRACES)
def test_training_reproduces_stored_losses(tmp_path, monkeypatch, name):
    monkeypatch.setattr(PairDataset, "load_faces", fit_faces_jointly)
    overrides = TINY_GENERATOR if "vfrn" in name else TINY_DETECTOR
    history = run_training(tmp_path, *overrides, "landmarks=tddfa", *TRACES[name]["overrides"])["history"]
    for loss_name, expected in TRACES[name]["losses"].items():
        assert [entry[loss_name] for entry in history if loss_name in entry] == pytest.approx(
            expected, rel=2e-3, abs=1e-5
        ), loss_name
