import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forgery.data.splits.assign import SplitConfig, assign_splits
from tests.data.manifests import create_dataset


def split_manifest(data, **kwargs):
    return assign_splits(data, SplitConfig(**kwargs)).manifest


@given(st.integers(0, 10**6))
def test_identities_donors_and_near_duplicates_stay_in_one_split(seed):
    rng = np.random.default_rng(seed)
    donors = [str(rng.integers(40)) if rng.random() < 0.15 else "" for _ in range(80)]
    data = create_dataset(rng.integers(40, size=80), donor=donors, near_duplicate_id=rng.integers(600, size=80))
    manifest = split_manifest(data, seed=seed)
    donor_rows = manifest[manifest.donor != ""].assign(person=lambda rows: rows.donor)
    assert pd.concat([manifest, donor_rows]).groupby("person").split.nunique().max() == 1
    assert manifest.groupby("near_duplicate_id").split.nunique().max() == 1


def test_split_fractions_match_config():
    fractions = split_manifest(create_dataset(range(4000))).split.value_counts(normalize=True).to_dict()
    assert fractions == pytest.approx({"train": 0.7, "val": 0.1, "test": 0.2}, abs=0.02)


def test_splits_are_stable_when_files_are_added():
    before, after = (split_manifest(create_dataset(range(row_count))) for row_count in (3000, 4000))
    assert before.split.equals(after.split[:3000])


def test_seed_changes_splits():
    data = create_dataset(range(3000))
    assert not split_manifest(data).split.equals(split_manifest(data, seed=1).split)


@given(st.integers(0, 1000))
def test_three_identities_fill_three_splits(seed):
    manifest = split_manifest(create_dataset([0, 0, 1, 1, 2, 2]), seed=seed)
    assert manifest.groupby("split").label.nunique().tolist() == [2, 2, 2]


def test_predefined_test_split_is_kept_and_val_is_taken_from_train():
    manifest = split_manifest(create_dataset([*range(220), 219], split=["train"] * 200 + ["test"] * 20 + [""]))
    assert (manifest.split[200:] == "test").all()
    assert set(manifest.split[:200]) == {"train", "val"}


def test_unassigned_fakes_move_with_their_reals():
    manifest = split_manifest(create_dataset(np.arange(200) // 2, split=["train", ""] * 100))
    assert manifest.groupby("person").split.nunique().max() == 1
    assert manifest.split.nunique() == 3


def test_each_dataset_has_all_three_splits():
    for seed in range(20):
        data = create_dataset(np.arange(406) // 2, dataset=["few"] * 6 + ["many"] * 400)
        assert split_manifest(data, seed=seed).groupby("dataset").split.nunique().tolist() == [3, 3]


def test_matched_faces_stay_in_one_split():
    manifest = split_manifest(create_dataset(range(400), identity=np.arange(400) // 8, label=0))
    assert manifest.groupby("identity").split.nunique().max() == 1
    assert manifest.split.nunique() == 3
