import pytest

from forgery.checkpoints.migrations import parse_provenance_from_version_3
from forgery.detection.checkpoint import load_detector_checkpoint
from forgery.detection.model_path import PRETRAINED_PATH


@pytest.mark.parametrize(
    ("trained_on", "expected"),
    [
        ("ffpp (20 real, 5 Deepfakes); self-blends of those reals", ["ffpp"]),
        (
            "b (2 real); pseudo-fakes (swaps, blends) of those reals; before that, a (3 real); c (1 real)",
            ["a", "b", "c"],
        ),
        ("faces (2024 copy) (3 real, 3 fake); then adapted to 20 real and 20 fake examples", ["faces (2024 copy)"]),
        ("unknown data", []),
    ],
)
def test_training_datasets_are_parsed(trained_on, expected):
    assert parse_provenance_from_version_3({"trained_on": trained_on})["training_datasets"] == expected


@pytest.mark.parametrize(
    ("trained_on", "expected"),
    [("unknown data", True), ("a (3 real); before that, unknown data", True), ("unknown data (3 real)", False)],
)
def test_unknown_training_data_is_parsed(trained_on, expected):
    assert parse_provenance_from_version_3({"trained_on": trained_on})["has_unknown_training_data"] == expected


@pytest.mark.parametrize(("started_from", "expected"), [("random weights", True), ("pretrained weights", False)])
def test_random_initial_weights_are_parsed(started_from, expected):
    fields = parse_provenance_from_version_3({"trained_on": "a (3 real)", "started_from": started_from})
    assert fields["has_random_initial_weights"] == expected


def test_shipped_checkpoint_lists_training_datasets():
    expected = ["ciplab", "congress", "fairface", "ffhq", "forged", "generated", "london", "photos", "pixabay"]
    assert load_detector_checkpoint(PRETRAINED_PATH)[0].training_datasets == expected
