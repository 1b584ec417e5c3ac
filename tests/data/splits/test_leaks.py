import shutil

import pytest

from forgery.data.cache.identities import add_identity_columns
from forgery.data.cache.prepare import prepare_crops
from forgery.data.readers import folder
from forgery.data.splits.assign import SplitConfig, assign_splits
from forgery.data.splits.leaks import drop_leaking_rows
from forgery.faces.crop import CropConfig
from tests.data.dataset_trees import create_identity_images
from tests.synthetic_media import create_scene, save_image


def split_directory(root):
    data = add_identity_columns(prepare_crops([folder.read(str(root))], CropConfig(32), 1, 1), 1)
    return drop_leaking_rows(assign_splits(data, SplitConfig())).manifest


def test_fake_with_training_identity_is_dropped_from_seeded_test_split(tmp_path, square_faces):
    create_identity_images(tmp_path, range(200), 5)
    for identity in range(0, 60, 2):
        save_image(tmp_path / f"fake/swap_{identity}.png", create_scene((80, 10, 72), seed=identity))
    manifest = split_directory(tmp_path)
    identities = manifest.name.str.extract(r"_(\d+)")[0]
    assert not set(identities[manifest.split == "test"]) & set(identities[manifest.split == "train"])
    assert 215 < len(manifest) < 230


@pytest.mark.real_data
def test_unlabelled_profiles_do_not_leak_identities_across_splits(tmp_path, real_data_directory):
    london_root = real_data_directory / "data/london"
    selected_ids = sorted(path.name[:3] for path in (london_root / "neutral_front").glob("*.jpg"))[:20]
    paths = sorted(path for path in london_root.glob("neutral_*/*.jpg") if path.name[:3] in selected_ids)
    for index, path in enumerate(paths):
        shutil.copy(path, tmp_path / f"x{index}.jpg")
    manifest = split_directory(tmp_path)
    identities = manifest.name.map(lambda name: paths[int(name[1:-4])].name[:3])
    assert manifest.groupby(identities).split.nunique().max() == 1
    assert len(manifest) >= 55
