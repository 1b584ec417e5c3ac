from forgery.data.readers import celebdf, celebdfpp
from tests.data.dataset_trees import create_media_tree, get_rows


def test_methods_with_equal_file_names_get_separate_splits(tmp_path):
    expected = {
        "Celeb-real/id0_0001.mp4": (0, "test", "real", "", ""),
        "Celeb-synthesis/FaceReenact/LIA/id0_id1_0001.mp4": (1, "train", "LIA", "FaceReenact", "id1"),
        "Celeb-synthesis/FaceSwap/GHOST/id0_id1_0001.mp4": (1, "test", "GHOST", "FaceSwap", "id1"),
        "Celeb-synthesis/TalkingFace/FLOAT/id0_0002_test_id08701_x.mp4": (1, "train", "FLOAT", "TalkingFace", ""),
    }
    root = create_media_tree(tmp_path, *expected)
    (tmp_path / celebdf.TEST_LIST).write_text(
        "1 Celeb-real/id0_0001.mp4\n0 Celeb-synthesis/FaceSwap/GHOST/id0_id1_0001.mp4"
    )
    assert get_rows(celebdfpp.read(root), "label", "split", "kind", "family", "donor") == expected
