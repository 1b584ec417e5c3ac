import pytest

from forgery.config.compose import to_settings
from forgery.engine.listings import Listings
from forgery.errors import UserError
from tests.data.dataset_trees import create_empty_files
from tests.helpers import compose_config


def read_second_dataset(root, *overrides):
    return Listings(to_settings(compose_config("+data@more.extra=folder", f"more.extra.root={root}", *overrides)))


def test_reader_error_suggests_override_for_dataset_key(tmp_path):
    root = create_empty_files(tmp_path, "real/a.jpg", "swaps/b.jpg")
    with pytest.raises(UserError, match=r"""'\+more\.extra\.fake=\["swaps"\]'.* \+more\.extra\.ignore="""):
        read_second_dataset(root)


def test_reader_error_preserves_path_that_resembles_config_key(tmp_path):
    root = create_empty_files(tmp_path, "real/my data.v2/a.jpg")
    with pytest.raises(UserError, match=r"^more\.extra\.person=xyz does not match real/my data\.v2/a\.jpg"):
        read_second_dataset(root, "more.extra.person=xyz")


def test_missing_split_hint_names_dataset_key(tmp_path):
    root = create_empty_files(tmp_path, "Celeb-real/id0_0000.mp4")
    config = compose_config("data=celebdf", f"data.root={root}", "+data@more.extra=celebdf", f"more.extra.root={root}")
    hints = [listing.missing_split.rpartition(" ")[2] for listing in Listings(to_settings(config)).main]
    assert hints == ["data.splits=seeded", "more.extra.splits=seeded"]


@pytest.mark.parametrize(("protocol", "expected_frames"), [("forgery", {0, 6, 11}), ("deepfakebench", {0, 1, 2})])
def test_protocol_selects_frames_of_frame_directory(tmp_path, protocol, expected_frames):
    fake_frames = [f"DF40/lia/cdf/frames/id0_id1_0000/{index}.png" for index in range(12)]
    root = create_empty_files(tmp_path, *fake_frames, "Celeb-DF-v2/Celeb-real/frames/id0_0000/0.png")
    (tmp_path / "Celeb-DF-v2/List_of_testing_videos.txt").write_text("1 Celeb-real/id0_0000.mp4")
    overrides = ["data=df40", f"data.root={root}/DF40", f"data.reals_root={root}", "data.domain=cdf", "frames=3"]
    [listing] = Listings(to_settings(compose_config(*overrides, f"protocol={protocol}"))).main
    assert set(listing.items.query("label == 1").path) == {f"{root}/{fake_frames[index]}" for index in expected_frames}
