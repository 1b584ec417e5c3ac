"""Reduction of one split to a fixed subset of its faces."""

from forgery.data.cache.prepare import CropDataset


def limit_split(data: CropDataset, split: str, max_face_count: int) -> CropDataset:
    """Keep a random `max_face_count` faces of `split`, in proportion to each dataset's fake types and reals.

    Each of those keeps at least one face, even above the limit. The first faces alone would often have one class.
    """
    is_in_split = data.manifest.split == split
    strata = data.manifest[is_in_split].sample(frac=1, random_state=0).groupby(["dataset", "kind"], observed=True)
    quantiles = strata.cumcount() / strata.label.transform("size")
    kept_rows = quantiles.sort_values(kind="stable").index[: max(max_face_count, strata.ngroups)]
    return data.filter_rows(~is_in_split | data.manifest.index.isin(kept_rows))
