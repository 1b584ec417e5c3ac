"""Identity scopes. Within a scope, a name denotes one identity, whichever reader lists it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from forgery.data.cache.prepare import CropDataset
from forgery.data.listing import Listing
from forgery.storage.files import compute_stable_hash


def apply_shared_scopes(data: CropDataset, listings: Sequence[Listing]) -> CropDataset:
    """Set `scope` from the `shared_scopes` of `listings`.

    `listing_scope` keeps the listing's own scope, with which checkpoints before format version 4 hashed identities.
    """
    manifest = data.manifest
    scopes = manifest.scope.to_numpy(np.uint64, copy=True)
    for listing in listings:
        for scope in set(listing.shared_scopes.values()):
            identities = [person for person, name in listing.shared_scopes.items() if name == scope]
            scopes[(manifest.dataset == listing.name) & manifest.person.isin(identities)] = compute_stable_hash(scope)
    return replace(data, manifest=manifest.assign(listing_scope=manifest.scope, scope=scopes))


def qualify_names(manifest: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Return each row's `person` and `donor`, prefixed with its scope. A row without a donor repeats its person."""
    prefixes = manifest.scope.astype(str) + "/"
    return prefixes + manifest.person, prefixes + manifest.donor.mask(manifest.donor == "", manifest.person)
