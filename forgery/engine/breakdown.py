"""The columns of users' CSV files by which `detector.breakdown` divides the test metrics."""

from collections.abc import Sequence

import pandas as pd

from forgery.engine.listings import Listings
from forgery.errors import UserError

MAX_BREAKDOWN_VALUES = 100


def read_breakdown_columns(listings: Listings, names: Sequence[str]) -> pd.DataFrame:
    """Return the columns `names`, indexed by (dataset, path). A value is "" for a file that has none."""
    if not names:
        return pd.DataFrame()
    table = pd.concat({listing.name: listing.attributes for listing in listings.all}).fillna("")
    names = list(dict.fromkeys(name.lower() for name in names))  # the CSV reader lowers the header
    for name in names:
        if name not in table:
            choices = ", ".join(table.columns) or "none, because no dataset is read with data=csv"
            raise UserError(f"detector.breakdown: no dataset has the column {name}. Choices: {choices}")
        if (value_count := table[name].nunique()) > MAX_BREAKDOWN_VALUES:
            raise UserError(
                f"detector.breakdown: the column {name} has {value_count} distinct values, expected at most "
                f"{MAX_BREAKDOWN_VALUES}. Add a column that bins them."
            )
    return table[names]


def align_to_faces(columns: pd.DataFrame, manifest: pd.DataFrame) -> dict[str, pd.Series]:
    """Return each of `columns` with one value per row of `manifest`."""
    keys = pd.MultiIndex.from_frame(manifest[["dataset", "path"]])
    return {name: values.reindex(keys, fill_value="").set_axis(manifest.index) for name, values in columns.items()}
