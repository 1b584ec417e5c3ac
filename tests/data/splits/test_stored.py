import pandas as pd
import pytest

from forgery.data.cache.prepare import CropDataset
from forgery.data.splits.stored import apply_stored_split, save_split
from forgery.errors import UserError


def save_and_restore_split(path, new_mask_bytes):
    faces = pd.DataFrame({"shard": 0, "row": [0, 1], "digest": [1, 2], "frame": 0, "label": 1, "mask_bytes": [1000, 0]})
    data = CropDataset(faces.assign(split=["train", "test"], person="a", group=0), [])
    save_split(data, CropDataset(faces, []), path)
    return apply_stored_split(data, CropDataset(faces.assign(mask_bytes=new_mask_bytes), []), path)


def test_stored_split_tolerates_small_mask_size_change(tmp_path):
    assert save_and_restore_split(tmp_path / "split.parquet", [1012, 0]).manifest.split.tolist() == ["train", "test"]


@pytest.mark.parametrize("mask_bytes", [[1100, 0], [1000, 200]])
def test_changed_mask_raises(tmp_path, mask_bytes):
    with pytest.raises(UserError, match="1 face removed or modified"):
        save_and_restore_split(tmp_path / "split.parquet", mask_bytes)
