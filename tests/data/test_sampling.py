import numpy as np
import pandas as pd
import pytest

from forgery.data.sampling import DetectorBatchSampler

LABELS = np.arange(50) % 5 < 2


@pytest.fixture
def sampled_batches():
    sampler = DetectorBatchSampler(pd.DataFrame({"label": LABELS, "dataset": "a"}), 6, 10, 0.3, seed=0)
    return [sampler(batch_index) for batch_index in range(20)]


def test_batch_has_6_reals_and_10_fakes(sampled_batches):
    for batch in sampled_batches:
        assert [LABELS[request.row] or request.pseudo_fake for request in batch] == [False] * 6 + [True] * 10


def test_pseudo_fakes_use_only_real_rows(sampled_batches):
    assert not any(LABELS[request.row] for batch in sampled_batches for request in batch if request.pseudo_fake)


def test_rows_of_a_class_are_sampled_equally_often(sampled_batches):
    row_counts = np.bincount([request.row for batch in sampled_batches for request in batch if not request.pseudo_fake])
    assert (set(row_counts[~LABELS]), set(row_counts[LABELS])) == ({4}, {7})


def test_request_seeds_are_unique(sampled_batches):
    assert len({request.seed for batch in sampled_batches for request in batch}) == 320


def test_dataset_fraction_is_equal_in_both_classes():
    counts = {("photos", 0): 30, ("photos", 1): 10, ("forged", 0): 10, ("forged", 1): 100}
    manifest = pd.DataFrame([key for key, count in counts.items() for _ in range(count)], columns=["dataset", "label"])
    sampler = DetectorBatchSampler(manifest, 6, 10, 0, seed=0)
    sampled = manifest.iloc[[request.row for batch_index in range(200) for request in sampler(batch_index)]]
    assert (sampled.dataset == "forged").groupby(sampled.label).mean().tolist() == pytest.approx([0.25, 0.25], abs=0.03)
    assert sampled.index.nunique() == len(manifest)


@pytest.mark.parametrize(("balance", "fraction"), [(0, 0.1), (0.5, 0.25), (1, 0.5)])
def test_balance_oversamples_small_source(balance, fraction):
    fake_types = ["real"] * 50 + ["small"] * 10 + ["large"] * 90
    manifest = pd.DataFrame(
        {"dataset": "one", "kind": fake_types, "label": [int(fake_type != "real") for fake_type in fake_types]}
    )
    sampler = DetectorBatchSampler(manifest, 1, 10, 0, 0, balance=balance)
    sampled = [fake_types[request.row] for batch_index in range(180) for request in sampler(batch_index)[1:]]
    assert sampled.count("small") / len(sampled) == pytest.approx(fraction, abs=0.01)


def create_paired_manifest():
    """Return reals 0 to 5, fakes 6 to 9 of the reals 0 to 3, and the fakes 10 and 11, which have no original."""
    original_ids = [0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 6, 7]
    return pd.DataFrame({"dataset": "a", "frame": 0, "label": [0] * 6 + [1] * 6, "original_id": original_ids})


def test_paired_fakes_share_batch_and_seed_with_their_originals():
    sampler = DetectorBatchSampler(create_paired_manifest().drop([4, 5, 10, 11]), 3, 3, 0, 0, pairs_fakes=True)
    for batch in map(sampler, range(10)):
        assert [(real.row + 4, real.seed) for real in batch[:3]] == [(fake.row, fake.seed) for fake in batch[3:]]


def test_pairing_keeps_sampling_rate_of_faces_without_counterpart():
    sampler = DetectorBatchSampler(create_paired_manifest(), 3, 3, 0, 0, pairs_fakes=True)
    counts = np.bincount([request.row for index in range(20) for request in sampler(index)])
    assert counts[[4, 5, 10, 11]].tolist() == [10] * 4
