import json

import pytest

from forgery.data.readers import deepfakebench_list
from forgery.errors import UserError
from tests.data.dataset_trees import FFPP_ORIGINALS, create_empty_files, create_media_tree, get_rows

CELEBDF_REAL = "Celeb-DF-v2/Celeb-real/frames/id0_0000"
FFPP_REAL = f"{FFPP_ORIGINALS}/frames/000"
FFPP_FAKE = "FaceForensics++/manipulated_sequences/Deepfakes/c23/frames/000_003"
EXPECTED_ROWS = {
    f"Set/{directory}/frames/{name}/0.png": (label, split)
    for label, directory in enumerate(["reals", "fakes"])
    for name, split in [("a", "train"), ("b", "test")]
}


def build_splits(directory):
    """Return split entries in which video b occurs in every split, with Windows paths from another machine."""
    return {
        split: {name: {"frames": [f"D:\\their\\data\\Set\\{directory}\\frames\\{name}\\0.png"]} for name in names}
        for split, names in {"train": ["a", "b", "missing"], "val": ["b"], "test": ["b"]}.items()
    }


@pytest.fixture
def json_path(tmp_path):
    create_media_tree(tmp_path, *EXPECTED_ROWS)
    classes = {"CelebDFv2_real": build_splits("reals"), "simswap_Fake": build_splits("fakes")}
    (tmp_path / "list.json").write_text(json.dumps({"Set": classes}))
    return tmp_path / "list.json"


def test_paths_are_rebased_and_test_split_takes_precedence(tmp_path, json_path):
    assert get_rows(deepfakebench_list.read(str(json_path), str(tmp_path)), "label", "split") == EXPECTED_ROWS


def test_missing_videos_are_noted(tmp_path, json_path):
    assert deepfakebench_list.read(str(json_path), str(tmp_path)).notes == ["2 of the 6 listed videos are missing."]


def test_ambiguous_base_root_raises(tmp_path, json_path):
    with pytest.raises(UserError, match="matches two classes"):
        deepfakebench_list.read(str(json_path), f"{tmp_path}/Set/reals")


def test_unknown_class_name_raises(tmp_path, json_path):
    json_path.write_text(json.dumps({"Set": {"other": build_splits("fakes")}}))
    with pytest.raises(UserError, match="is unknown"):
        deepfakebench_list.read(str(json_path), str(tmp_path))


def write_list(directory, **videos_by_class):
    """Write a list in which each class maps its splits to one frame directory, and return its path."""

    def build_entry(path):
        return {"frames": [f"./theirs/{path}/0.png"], "masks": [f"/theirs/{path.replace('frames', 'masks')}/0.png"]}

    classes = {
        class_name: {split: {path.rpartition("/")[2]: build_entry(path)} for split, path in paths.items()}
        for class_name, paths in videos_by_class.items()
    }
    (directory / "list.json").write_text(json.dumps({"Set": classes}))
    return str(directory / "list.json")


@pytest.mark.parametrize(
    ("listed", "stored"),
    [
        ("DiT/cdf/Celeb-real", "DiT/cdf/Fake_from_Celeb-real"),
        ("RDDM/cdfv2/YouTube-real", "rddm/cdf/Fake_from_Youtube-real"),
        ("lia/cdf/frames", "lia/lia/cdf/frames"),
    ],
)
def test_renamed_df40_directory_is_resolved(tmp_path, listed, stored):
    root = create_empty_files(tmp_path, f"{CELEBDF_REAL}/0.png", f"DF40/{stored}/id0_0000/0.png")
    json_path = write_list(tmp_path, x_Real={"test": CELEBDF_REAL}, x_Fake={"test": f"DF40/{listed}/id0_0000"})
    assert get_rows(deepfakebench_list.read(json_path, root), "label")[f"DF40/{stored}/id0_0000/0.png"] == (1,)


def test_list_without_any_existing_fake_raises(tmp_path):
    root = create_empty_files(tmp_path, f"{CELEBDF_REAL}/0.png")
    json_path = write_list(tmp_path, x_Real={"test": CELEBDF_REAL}, x_Fake={"test": FFPP_FAKE})
    with pytest.raises(UserError, match=r"No fake video .* such as \./theirs/FaceForensics"):
        deepfakebench_list.read(json_path, root)


def test_list_without_training_fakes_supports_only_testing(tmp_path):
    root = create_empty_files(tmp_path, *(f"{path}/0.png" for path in (CELEBDF_REAL, FFPP_REAL, FFPP_FAKE)))
    reals, fakes = {"train": CELEBDF_REAL, "test": FFPP_REAL}, {"train": "DF40_train/x/500_501", "test": FFPP_FAKE}
    listing = deepfakebench_list.read(write_list(tmp_path, x_Real=reals, x_Fake=fakes), root)
    assert listing.missing_split.startswith("No fake train video")


@pytest.fixture
def mixed_list(tmp_path):
    directories = (CELEBDF_REAL, FFPP_FAKE, FFPP_FAKE.replace("frames", "masks"), "UADFV/real/frames/001")
    root = create_empty_files(tmp_path, *(f"{path}/0.png" for path in directories))
    reals = {"train": directories[3], "test": CELEBDF_REAL}
    return write_list(tmp_path, x_Real=reals, x_Fake={"test": FFPP_FAKE}), root


def test_fake_has_listed_mask_and_donor(mixed_list):
    rows = get_rows(deepfakebench_list.read(*mixed_list), "mask", "donor")
    assert rows[f"{FFPP_FAKE}/0.png"] == (f"{FFPP_FAKE.replace('frames', 'masks')}/0.png", "003")


def test_migrated_run_reads_no_masks(mixed_list):
    assert set(deepfakebench_list.read(*mixed_list, before_0_4=True).items["mask"]) == {""}


def test_identities_have_scope_of_their_benchmark(mixed_list):
    assert deepfakebench_list.read(*mixed_list).shared_scopes == {"000": "ffpp", "id0": "celebdf"}
