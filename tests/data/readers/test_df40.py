import pytest

import forgery
from forgery.data.readers import df40
from forgery.errors import UserError
from tests.data.dataset_trees import FFPP_ORIGINALS, create_media_tree

FAKES = ["DF40/simswap/ff/frames/000_003/0.png", "DF40/lia/lia/ff/frames/000_003/0.png", "DF40/DiT/ff/003/seed1.png"]
REALS = [f"{FFPP_ORIGINALS}/frames/{video}/0.png" for video in ("000", "003", "500")]


@pytest.fixture
def root(tmp_path):
    cdf_files = ["DF40/simswap/cdf/frames/id0_id1_0000/0.png", "Celeb-DF-v2/Celeb-real/frames/id0_0000/0.png"]
    create_media_tree(tmp_path, *FAKES, *REALS, *cdf_files)
    (tmp_path / "FaceForensics++/test.json").write_text('[["000", "003"]]')
    return str(tmp_path)


def test_listing_has_fakes_and_test_reals_of_one_domain(root):
    assert set(df40.read(f"{root}/DF40", root).items.path) == {f"{root}/{name}" for name in FAKES + REALS[:2]}


def test_reals_of_another_domain_raise(root):
    with pytest.raises(UserError, match="reals of Celeb-DF-v2"):
        df40.read(f"{root}/DF40", f"{root}/FaceForensics++", "cdf")


def test_metrics_are_grouped_by_method_and_family(tmp_path, root, detector_run):
    overrides = ["data=df40", f"data.root={root}/DF40", f"data.reals_root={root}", "landmarks=none", "logger=none"]
    overrides += ["stage=test", f"checkpoint={detector_run}", "detector.verdict_files=0"]
    metrics = forgery.train(overrides, tmp_path / "run").metrics["test"]
    assert metrics["by_kind"].keys() == {"simswap", "lia", "DiT"}
    real_counts = {family: values["video_n_real"] for family, values in metrics["by_family"].items()}
    assert real_counts == {"swap": 2, "reenactment": 2, "generated": 2}


@pytest.mark.parametrize(("before_0_4", "expected_identities"), [(False, {"000"}), (True, {"000", "500", "003"})])
def test_fakes_of_videos_outside_test_split_are_kept_only_for_migrated_runs(
    tmp_path, root, before_0_4, expected_identities
):
    names = (f"DF40/mobileswap/ff/frames/{video}/0.png" for video in ("000_003", "500_501", "003_500"))
    create_media_tree(tmp_path, *names)
    items = df40.read(f"{root}/DF40", root, methods=["mobileswap"], before_0_4=before_0_4).items
    assert set(items.person[items.label == 1]) == expected_identities
