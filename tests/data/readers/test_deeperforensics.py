from forgery.data.readers import deeperforensics
from tests.data.dataset_trees import FFPP_ORIGINALS, create_media_tree, get_rows


def test_reals_are_read_from_ffpp_root(tmp_path):
    fakes = [f"manipulated_videos/end_to_end/{name}.mp4" for name in ("000_W101", "001_M004")]
    reals = [f"{FFPP_ORIGINALS}/videos/{name}.mp4" for name in ("000", "001")]
    root = create_media_tree(tmp_path, *fakes, *reals, "source_videos/W101/W101_BlendShape_camera_front.mp4")
    (tmp_path / "lists/splits").mkdir(parents=True)
    for split, text in [("train", "000_W101.mp4\n"), ("val", ""), ("test", "001_M004.mp4\r\n")]:
        (tmp_path / f"lists/splits/{split}.txt").write_text(text)
    listing = deeperforensics.read(root, f"{root}/FaceForensics++")
    expected = [(0, "train", ""), (0, "test", ""), (1, "train", reals[0]), (1, "test", reals[1])]
    assert get_rows(listing, "label", "split", "source") == dict(zip(reals + fakes, expected, strict=True))
    assert listing.scope == "ffpp"
