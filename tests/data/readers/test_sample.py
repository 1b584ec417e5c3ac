import numpy as np

from forgery.data.readers import sample
from forgery.media.images import probe_encoding, read_image


def test_sample_is_deterministic_in_its_seed(tmp_path, monkeypatch):
    items = sample.read(people=12).items
    monkeypatch.setenv("FORGERY_CACHE", str(tmp_path))
    same_seed, other_seed = sample.read(people=2).items, sample.read(people=2, seed=1).items
    for expected_path, path in zip(items.path, same_seed.path, strict=False):
        assert np.array_equal(read_image(expected_path), read_image(path))
    assert not np.array_equal(read_image(items.path[0]), read_image(other_seed.path[0]))


def test_sample_encodes_both_classes_identically():
    assert len(set(map(probe_encoding, sample.read(people=12).items.path))) == 1


def test_sample_contains_every_fake_type():
    assert set(sample.read(people=12).items.kind) == {"real", *sample.FAKE_TYPES}
