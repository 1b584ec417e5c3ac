"""The classes of `task=attribution`: the fake types that are trained on, and those that are kept unknown."""

from collections.abc import Sequence

from forgery.data.cache.prepare import CropDataset
from forgery.detection.attribution import UNKNOWN_TYPE, Attribution
from forgery.detection.checkpoint import DetectorMetadata
from forgery.errors import UserError
from forgery.evaluation.attribution import UNSPECIFIED_TYPE


def drop_unknown_types(data: CropDataset, unknown_types: Sequence[str]) -> CropDataset:
    """Keep `unknown_types`, and any other type that the train split lacks, in the test split only."""
    manifest = data.manifest
    is_fake = manifest.label == 1
    choices = sorted(manifest.kind[is_fake].unique())
    if missing_types := [name for name in unknown_types if name not in choices]:
        raise UserError(
            f"attribution.unknown: there are no fakes of type {missing_types[0]}. Choices: {', '.join(choices)}"
        )
    known_types = set(manifest.kind[is_fake & (manifest.split == "train")]) - set(unknown_types)
    if not known_types:
        raise UserError(
            f"task=attribution needs a fake type in the train split that is not in attribution.unknown="
            f"{list(unknown_types)}. The data has: {', '.join(choices) or 'no fakes'}"
        )
    return data.filter_rows(~is_fake | manifest.kind.isin(known_types) | (manifest.split == "test"))


def build_attribution(fake_types: list[str], parent: DetectorMetadata | None) -> Attribution:
    if UNSPECIFIED_TYPE in fake_types:
        raise UserError(
            "task=attribution needs the type of each training fake, but some have none. Put them in fake/TYPE/, set "
            f"the CSV column `kind`, or keep them out of training with 'attribution.unknown=[{UNSPECIFIED_TYPE}]'."
        )
    if reserved_names := sorted({"real", UNKNOWN_TYPE} & set(fake_types)):
        raise UserError(f"task=attribution reserves the name {reserved_names[0]}, but a fake type has it. Rename it.")
    if parent and parent.fake_types != fake_types:
        raise UserError(
            f"init_from= has the classes {parent.fake_types}, but the training data has {fake_types}. They must match."
        )
    return Attribution(fake_types)
