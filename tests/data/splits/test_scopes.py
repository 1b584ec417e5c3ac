from dataclasses import replace

import pytest

from forgery.data.cache.prepare import prepare_crops
from forgery.data.readers import deepfakebench, ffpp
from forgery.data.splits.assign import SplitConfig, assign_splits
from forgery.data.splits.audit import audit_dataset
from forgery.data.splits.scopes import apply_shared_scopes
from forgery.data.splits.training_fingerprints import TrainingFingerprints, select_unseen_test_rows
from tests.data.dataset_trees import create_media_tree
from tests.helpers import PRECROPPED_CONFIG


@pytest.fixture
def listings(tmp_path):
    """Return different images of FaceForensics++'s video 000, listed by two readers."""
    directory = "original_sequences/youtube/c23"
    root = create_media_tree(tmp_path, f"a/{directory}/images/000/0.png", f"b/{directory}/frames/000/0.png")
    return [ffpp.read(f"{root}/a"), deepfakebench.read(f"{root}/b")]


@pytest.fixture
def unshared_data(listings):
    return prepare_crops(listings, PRECROPPED_CONFIG, None, 1)


@pytest.fixture
def data(unshared_data, listings):
    return apply_shared_scopes(unshared_data, listings)


def test_identity_from_two_readers_has_one_split_group(data):
    assert assign_splits(data, SplitConfig()).manifest.group.nunique() == 1


def test_audit_finds_identity_from_two_readers_in_two_splits(data):
    audit = audit_dataset(data.manifest.assign(split=["train", "test"]), data.open_crops().read_corners)
    assert audit["leaks"]["people or source videos"]["count"] == 1


def test_identity_is_seen_through_another_reader(data):
    fingerprints = TrainingFingerprints.from_manifest(data.manifest[:1])
    assert select_unseen_test_rows(data.filter_rows([False, True]), fingerprints).manifest.empty


def test_identity_hashed_with_listing_scope_is_seen(data, unshared_data):
    """Checkpoints before format version 4 store such hashes."""
    fingerprints = TrainingFingerprints.from_manifest(unshared_data.manifest[1:])
    other_frame = data.manifest[:1].assign(listing_scope=data.manifest.listing_scope[1])
    assert select_unseen_test_rows(replace(data, manifest=other_frame), fingerprints).manifest.empty
