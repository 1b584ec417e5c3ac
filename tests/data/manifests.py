"""In-memory crop datasets for the split tests."""

import numpy as np
import pandas as pd

from forgery.data.cache.prepare import CropDataset
from forgery.data.splits.duplicates import PERCEPTUAL_HASH_COLUMNS


def create_dataset(identities, **columns):
    """Return a dataset with one row for each of `identities`. `columns` overrides the default values."""
    row_count = len(identities)
    defaults = {
        "dataset": "d",
        "person": list(map(str, identities)),
        "name": "a.png",
        "scope": 1,
        "donor": "",
        "video": "",
        "split": "",
        "label": np.arange(row_count) % 2,
        "near_duplicate_id": np.arange(row_count),
        "digest": np.arange(row_count),
    }
    seeds = np.broadcast_to(columns.get("digest", 0), row_count) % 99
    for index, column in enumerate(PERCEPTUAL_HASH_COLUMNS):
        defaults[column] = np.random.default_rng([index, *seeds]).integers(2**64, size=row_count, dtype=np.uint64)
    return CropDataset(pd.DataFrame(defaults | columns), [])
