import pytest

from forgery.data.splits.held_out import merge_test_only_datasets
from tests.data.manifests import create_dataset


def merge_with_main_dataset(is_seeded=False, **test_columns):
    """Merge a test-only real and fake with a dataset in which identity "a" is in train, and "b" in train and test."""
    splits = ["train", "train", "test"]
    main = create_dataset("abb", split=splits, is_seeded=is_seeded, identity=[0, 1, 1], video="v")
    columns = {"dataset": "other", "digest": [10, 11], "near_duplicate_id": [10, 11], "identity": -1} | test_columns
    merged = merge_test_only_datasets(main, create_dataset("xy", **columns))
    assert merged.manifest.query("dataset == 'd'").split.tolist() == splits
    return merged


@pytest.mark.parametrize(
    "overlap",
    [
        {"person": ["x", "a"]},
        {"donor": ["", "a"]},
        {"digest": [10, 0]},
        {"near_duplicate_id": [10, 0]},
        {"identity": [5, 0]},
        {"person": ["x", "b"], "is_seeded": True},
        {"person": ["x", "b"], "digest": [10, 1]},
    ],
    ids=str,
)
def test_overlapping_face_is_excluded_from_test_only_dataset(overlap):
    assert merge_with_main_dataset(**overlap).manifest.query("dataset == 'other'").person.tolist() == ["x"]


@pytest.mark.parametrize("columns", [{"person": ["x", "a"], "scope": 2}, {"person": ["x", "b"]}], ids=str)
def test_name_in_other_scope_or_in_official_test_split_is_tested(columns):
    assert merge_with_main_dataset(**columns).manifest.query("dataset == 'other'").split.tolist() == ["test"] * 2


def test_loss_of_a_class_is_reported():
    assert merge_with_main_dataset(person=["x", "a"]).caveats[0].text.startswith("other: no fake face is tested")
