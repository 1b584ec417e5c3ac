"""Generation of a labelled dataset from real faces, in a layout that `data=folder` reads."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd
from filelock import FileLock

from forgery.console import track_progress
from forgery.data.cache.identities import add_identity_columns
from forgery.data.cache.prepare import CropDataset, prepare_crops
from forgery.data.cache.shards import CropReader
from forgery.data.listing import SPLITS
from forgery.data.readers import folder
from forgery.data.splits.assign import SplitConfig, assign_splits
from forgery.data.splits.training_fingerprints import TrainingFingerprints, format_forged_suffix
from forgery.environment import CPU_COUNT
from forgery.errors import UserError
from forgery.faces.reconstruct import ReconstructedFace
from forgery.formats import DATA_FORMAT_VERSION
from forgery.generation import BlendName
from forgery.generation.inference.forged_crop import ForgedCrop
from forgery.generation.inference.pipeline import Pipeline, build_motions
from forgery.generation.inference.threads import limit_library_threads
from forgery.generation.inputs import to_uint8
from forgery.generation.pairs import IdentityIndex
from forgery.media.images import write_image
from forgery.parallel.processes import map_in_processes
from forgery.storage.files import compute_stable_hash, write_json
from forgery.storage.tables import write_csv

BLEND_BY_METHOD = {f"swap_{blend}": blend for blend in get_args(BlendName)}
METHODS = (*BLEND_BY_METHOD, "reenactment", "pose_edit", "expression_edit")
DONOR_CANDIDATE_COUNT = 6  # sampled per face; the nearest in pose is selected
BATCH_SIZE = 4
MAX_DONOR_POOLS = 10


def forge_dataset(
    generators_directory: Path,
    input_directory: Path,
    output_directory: Path,
    frame_count: int,
    person: str | None,
    seed: int,
    device: str = "auto",
) -> list[str]:
    """Write one fake per method for each real face in `input_directory`, and return notes for the user."""
    pipeline = Pipeline(generators_directory, device=device)
    fingerprints = TrainingFingerprints.from_metadata(*pipeline.load_metadata("vfrn", "abm", "blender"))
    listing = folder.read(str(input_directory), person=person)
    listing.keep_reals()
    prepared = add_identity_columns(prepare_crops([listing], pipeline.crop_config, frame_count, CPU_COUNT), CPU_COUNT)
    data = _move_seen_identities_to_train(assign_splits(prepared, SplitConfig(seed)), fingerprints)
    data = assign_donor_pools(data)
    pool_columns = ["pool"] if data.manifest.pool.any() else []  # a single pool keeps the hash of existing outputs
    manifest_csv = data.manifest[["digest", "frame", "person", "split", *pool_columns]].to_csv()
    _initialise_output_directory(
        output_directory,
        {
            "format": DATA_FORMAT_VERSION,
            "seed": seed,
            "faces": compute_stable_hash(manifest_csv),
            "generators": pipeline.fingerprint,
        },
    )
    rows: list[dict[str, Any]] = []
    notes = list(data.notes)
    with FileLock(output_directory / ".lock"):
        for split in SPLITS:
            split_data = data.select_split(split)
            if split_data.manifest.empty or IdentityIndex(split_data.manifest).count < 2:
                notes.append(f"The {split} split is skipped: it has fewer than two identities.")
            else:
                rows += _forge_split(pipeline, split_data, output_directory, seed)
        if not rows:
            raise UserError(
                f"No split of {input_directory} has two identities, which a fake requires. Add more identities. "
                f"Got {len(data.manifest)} faces in total."
            )
        write_csv(output_directory / "list.csv", pd.DataFrame(rows))
    if (data.manifest.groupby(["split", "pool"], observed=True).person.nunique() >= 2).sum() < len(SPLITS):
        advice = "They are too few to train on: train, val and test need two identities each."
    else:
        advice = f"Train on them with data=folder {shlex.quote(f'data.root={output_directory}')}"
    return [*notes, f"{len(rows)} images. {advice}"]


def _move_seen_identities_to_train(data: CropDataset, fingerprints: TrainingFingerprints) -> CropDataset:
    """Move the identities that the generators were trained on from the test split to the train split."""
    manifest = data.manifest
    is_seen = fingerprints.find_seen_groups(fingerprints.match_faces(data).manifest)
    return replace(
        data, manifest=manifest.assign(split=manifest.split.mask(is_seen & (manifest.split == "test"), "train"))
    )


def assign_donor_pools(data: CropDataset) -> CropDataset:
    """Add the column `pool`. A face's donor comes from the same split and pool.

    A val or test split with fewer than two identities joins train, from which training then takes that split. Donors
    link identities into one group, so train is divided into pools in that case.
    """
    manifest = data.manifest
    has_two_identities = manifest.person.groupby(manifest.split, observed=True).transform("nunique") >= 2
    splits = manifest.split.where(has_two_identities, "train")
    is_train = splits == "train"
    group_indices, groups = pd.factorize(manifest.group[is_train])
    pools = np.zeros(len(manifest), int)
    if splits.nunique() < len(SPLITS):
        pools[is_train] = group_indices % np.clip(len(groups) // 2, 1, MAX_DONOR_POOLS)
    return replace(data, manifest=manifest.assign(split=splits, pool=pools))


def _initialise_output_directory(output_directory: Path, job_config: dict[str, Any]) -> None:
    """Record `job_config` in forge.json. Raise UserError if `output_directory` holds anything but the same job."""
    if (config_path := output_directory / "forge.json").is_file():
        if json.loads(config_path.read_bytes()) != job_config:
            raise UserError(
                f"--out={output_directory} was generated from different faces, generators or options. "
                "Choose a different --out."
            )
    elif output_directory.exists() and any(output_directory.iterdir()):
        raise UserError(f"--out={output_directory} is not empty and has no forge.json. Choose a different --out.")
    write_json(config_path, job_config)


class _Pair(NamedTuple):
    """The rows of a real face and of its donor, with the split and name of their output files."""

    row: int
    donor_row: int
    split: str
    name: str

    def get_path(self, subdirectory: str, method: str) -> str:
        return f"{self.split}/{subdirectory}/{method}/{self.name}"

    @property
    def real_path(self) -> str:
        return self.get_path("real", "original")


def _forge_split(pipeline: Pipeline, data: CropDataset, output_directory: Path, seed: int) -> list[dict[str, Any]]:
    pairs, crops = list(_sample_pairs(data, seed)), data.open_crops()
    batches = [pairs[start : start + BATCH_SIZE] for start in range(0, len(pairs), BATCH_SIZE)]
    incomplete_batches = [
        batch for batch in batches if not all((output_directory / pair.real_path).exists() for pair in batch)
    ]
    # Workers fit and blend the faces. They run the networks on a CPU, and forward them to this process on a GPU.
    completions = map_in_processes(
        lambda batch: _write_batch(pipeline, crops, batch, output_directory), incomplete_batches, CPU_COUNT
    )
    with limit_library_threads(1):  # OpenMP's thread pool does not survive a fork
        list(track_progress(completions, f"Forging {pairs[0].split}", len(incomplete_batches)))
    return [row for pair in pairs for row in _build_list_rows(pair, data.manifest)]


def _sample_pairs(data: CropDataset, seed: int) -> Iterator[_Pair]:
    manifest = data.manifest
    identity_index = IdentityIndex(manifest)
    crops = data.open_crops()
    pools = {pool: (rows.index, IdentityIndex(rows)) for pool, rows in manifest.groupby("pool")}
    for row, (identity, split, pool) in enumerate(zip(manifest.person, manifest.split, manifest.pool, strict=True)):
        rng = np.random.default_rng([seed, row])
        pool_rows, pool_identities = pools[pool]
        index_in_pool = int(pool_rows.searchsorted(row))
        candidates = [pool_identities.sample_other_identity(index_in_pool, rng) for _ in range(DONOR_CANDIDATE_COUNT)]
        donor_row = crops.find_nearest_pose(row, pool_rows[candidates].tolist())
        directory_name = f"{re.sub('[^0-9A-Za-z]+', '', identity)[:40]}x{identity_index.identities[row]}{split}"
        suffix = format_forged_suffix(*manifest.digest[[row, donor_row]].tolist())
        yield _Pair(row, donor_row, split, f"{directory_name}/{row:06}{suffix}")


def _write_batch(pipeline: Pipeline, crops: CropReader, batch: list[_Pair], output_directory: Path) -> None:
    """Write the fakes, masks and reals of `batch`. They share crops and encoding, so only forged pixels differ."""

    def reconstruct_face(row: int) -> ReconstructedFace:
        return pipeline.reconstructor([crops[row].image], [crops.read_landmarks(row)])[0]

    originals, donors = (
        [reconstruct_face(pair.row) for pair in batch],
        [reconstruct_face(pair.donor_row) for pair in batch],
    )
    for method, fakes in _generate_fakes(pipeline, originals, donors):
        for pair, face, forged in zip(batch, originals, fakes, strict=True):
            for subdirectory, pixels in zip(("fake", "masks"), forged.composite_onto_crop(face), strict=True):
                write_image(output_directory / pair.get_path(subdirectory, method), pixels, synthetic=True)
    for pair, face in zip(batch, originals, strict=True):  # written last, to mark the pair as complete
        write_image(output_directory / pair.real_path, to_uint8(face.image))


def _generate_fakes(
    pipeline: Pipeline, originals: list[ReconstructedFace], donors: list[ReconstructedFace]
) -> Iterator[tuple[str, list[ForgedCrop]]]:
    """Yield each method's fakes in the crops of `originals`, with the face or the motion of `donors`."""
    swaps = pipeline.prepare_swaps(donors, originals)
    for method, blend in BLEND_BY_METHOD.items():
        yield method, pipeline.blend_swaps(swaps, blend)
    motions = list(map(build_motions, originals, donors))
    for method in motions[0]:
        yield method, pipeline.reenact_faces(originals, [motion_by_method[method] for motion_by_method in motions])


def _build_list_rows(pair: _Pair, manifest: pd.DataFrame) -> Iterator[dict[str, Any]]:
    identity, donor_identity = manifest.person[pair.row], manifest.person[pair.donor_row]
    common_fields = {
        "split": pair.split,
        "person": identity,
        "original": manifest.name[pair.row],
        "frame": manifest.frame[pair.row],
    }
    yield {"path": pair.real_path, "label": "real", **common_fields}
    for method in METHODS:
        source, target = (donor_identity, identity) if method in BLEND_BY_METHOD else (identity, donor_identity)
        path_fields = {"mask": pair.get_path("masks", method), "source": pair.real_path}
        identity_fields = {"donor": donor_identity, "source_person": source, "target_person": target}
        yield {
            "path": pair.get_path("fake", method),
            "label": "fake",
            **common_fields,
            "kind": method,
            **path_fields,
            **identity_fields,
        }
