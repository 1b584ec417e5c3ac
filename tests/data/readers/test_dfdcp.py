import json

from forgery.data.readers import dfdcp
from tests.data.dataset_trees import create_media_tree, get_rows


def test_existing_videos_are_read_from_dataset_json(tmp_path):
    real, fake = "original_videos/64/64_A_001.mp4", "method_A/64/64_A/12_64_A_001.mp4"
    entries = {real: {"label": "real", "set": "test"}, fake: {"label": "fake", "set": "test", "swapped_id": "12"}}
    (tmp_path / "dataset.json").write_text(json.dumps(entries | {"method_B/7/7_A/x.mp4": entries[fake]}))
    listing = dfdcp.read(create_media_tree(tmp_path, real, fake))
    assert get_rows(listing, "label", "person", "kind") == {real: (0, "64", "real"), fake: (1, "64", "method_A")}
    assert listing.notes == ["1 of the 3 listed videos is missing."]
