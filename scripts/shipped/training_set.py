"""Build the shipped detector's training set, with the same framing, size and compression for both classes.

python scripts/shipped/training_set.py EXCERPTS PHOTOS SPLIT_CHECKPOINT EVALUATION TRAINING

Each dataset becomes TRAINING/NAME/SPLIT/real and TRAINING/NAME/SPLIT/fake/TYPE. The images of PHOTOS keep the split
that they have in SPLIT_CHECKPOINT, so that all releases share their test images. Identities in EVALUATION are excluded.
"""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from evaluation_sets import MATCHED_BY_FACE, compute_embeddings, locator, match_identities

from forgery.console import track_progress
from forgery.data.splits.duplicates import label_connected_components
from forgery.data.splits.identities import cluster_identities
from forgery.detection.checkpoint import load_detector_checkpoint
from forgery.faces import boxes
from forgery.faces.crop import crop_image
from forgery.media.files import list_media_files
from forgery.media.images import read_image, to_jpeg
from forgery.storage.files import compute_content_digest, compute_stable_hash

MIN_FACE_SIZE = 56  # pixels
# Each group is split separately, so that a later group does not change the splits of an earlier one.
EXCERPT_GROUPS = (("varied_reals", "generated"), ("more_faces", "sd15"))
VAL_AND_TEST_FRACTIONS = {
    "fairface": (0.04, 0.08),
    "generated": (0.07, 0.1),
    "celeba": (0.02, 0.03),
    **dict.fromkeys(["pixabay", "congress"], (0.1, 0.2)),
    **dict.fromkeys(["congress_large", "stylegan2", "sd15"], (0.05, 0.08)),
}
MERGED_SOURCES = {"congress_large": "congress", "stylegan2": "generated", "sd15": "generated"}
PROMPT_PATTERN = re.compile(r"(.+)_s?\d$")  # the names of one prompt's images differ in their last digit


def reframe_face(path: Path) -> tuple[bytes, np.ndarray] | None:
    """Return a JPEG of the face in `path` with a random margin, size and quality, and the face's embedding."""
    image = read_image(path)
    rng = np.random.default_rng(compute_stable_hash(f"{path.parent.name}/{path.name}"))
    faces = locator.detect_faces(image)[:1]
    if not faces or (face_size := boxes.compute_longer_side(faces[0].box)) < MIN_FACE_SIZE:
        return None
    image_size = np.array(image.shape[1::-1])
    window_size = min(face_size * rng.uniform(0.95, 1.3), *image_size)  # no wider than the most tightly cropped reals
    centre = boxes.compute_centre(faces[0].box).clip(window_size / 2, image_size - window_size / 2)
    crop = crop_image(image, boxes.create_square(centre, window_size), int(rng.integers(224, 352)))
    return to_jpeg(crop, int(rng.integers(80, 100))), locator.compute_embeddings(image, faces)[0]


def reframe_excerpts(excerpts: Path) -> pd.DataFrame:
    """Return a row for each image in `excerpts` that has a face. Its `path` is relative to `excerpts`."""
    rows = []
    for excerpt in ("photos_full", *EXCERPT_GROUPS[0], *EXCERPT_GROUPS[1]):
        for path in track_progress(list_media_files(excerpts / excerpt), f"Reframing {excerpt}"):
            if face := reframe_face(path):
                rows.append((path.relative_to(excerpts), excerpt, *face))
    files = pd.DataFrame(rows, columns=["path", "excerpt", "jpeg", "embedding"])
    return files.assign(source=files.path.map(get_source), is_real=[path.parts[1] == "real" for path in files.path])


def get_source(path: Path) -> str:
    excerpt, directory = path.parts[0], path.parent.name
    if excerpt == "generated":
        return excerpt
    return "ffhq" if (excerpt, directory) == ("photos_full", "stylegan2") else directory


def drop_evaluation_identities(files: pd.DataFrame, evaluation: Path) -> pd.DataFrame:
    """Drop the `files` that match a real face in `evaluation`, and the real ones that match a fake face there."""
    paths = list_media_files(evaluation)
    real_paths = [path for path in paths if path.parent.name == "real"]
    fake_paths = [path for path in paths if path.parent.name != "real" and path.parents[2].name in MATCHED_BY_FACE]
    embeddings = np.stack(files.embedding)
    is_matched = match_identities(embeddings, compute_embeddings(real_paths))
    is_matched |= files.is_real.to_numpy() & match_identities(embeddings, compute_embeddings(fake_paths))
    return files[~is_matched | (files.excerpt == "photos_full")]  # evaluation_sets.py has excluded these identities


def read_photo_splits(photos: Path, checkpoint: Path) -> dict[tuple[str, str], str]:
    """Return the split in `checkpoint` of each image in `photos`, by its directory name and stem."""
    metadata = load_detector_checkpoint(checkpoint)[0]
    splits = dict.fromkeys(metadata.seen.tolist(), "train") | dict.fromkeys(metadata.validated_on.tolist(), "val")
    return {
        (path.parent.name, path.stem): splits.get(compute_content_digest(path), "test")
        for path in list_media_files(photos)
    }


def assign_seeded_splits(files: pd.DataFrame) -> list[str]:
    """Return a split for each of `files`. Files that share an identity or a prompt get the same split."""
    prompt_ids = pd.factorize(pd.Series([PROMPT_PATTERN.sub(r"\1", path.stem) for path in files.path]))[0]
    rows, identities = np.arange(len(files)), cluster_identities(np.stack(files.embedding))
    edges = np.c_[[rows, identities], [rows, len(files) + prompt_ids]]
    groups = label_connected_components(edges, 2 * len(files))[: len(files)]
    first_files = files.loc[files.index.to_series().groupby(groups).transform("min")]
    splits = []
    for path, source in zip(first_files.path, first_files.source, strict=True):
        quantile = compute_stable_hash(path.name) / 2**64
        val_fraction, test_fraction = VAL_AND_TEST_FRACTIONS[source]
        splits.append(
            "val" if quantile < val_fraction else "test" if quantile < val_fraction + test_fraction else "train"
        )
    return splits


def drop_leaking_rows(files: pd.DataFrame) -> pd.DataFrame:
    """Keep each identity in `files` only in its earliest split. Some identities appear in several sources."""
    split_indices = files.split.map({"train": 0, "val": 1, "test": 2})
    identities = cluster_identities(np.stack(files.embedding))
    return files[split_indices == split_indices.groupby(identities).transform("min")]


def write_files(files: pd.DataFrame, output_directory: Path) -> None:
    for file in files.itertuples():
        class_directory = "real" if file.is_real else f"fake/{file.path.parent.name}"
        if class_directory == "fake/ciplab":  # a type for each difficulty, so that detector.balance samples more
            class_directory += f"_{file.path.stem.partition('_')[0]}"
        prefix = "more_" if file.excerpt == "more_faces" else ""  # its names recur in other excerpts
        directory = output_directory / MERGED_SOURCES.get(file.source, file.source) / file.split / class_directory
        directory.mkdir(parents=True, exist_ok=True)
        (directory / f"{prefix}{file.path.stem}.jpg").write_bytes(file.jpeg)


if __name__ == "__main__":
    excerpts, photos, split_checkpoint, evaluation, output_directory = map(Path, sys.argv[1:])
    files = drop_evaluation_identities(reframe_excerpts(excerpts), evaluation)
    photo_splits = read_photo_splits(photos, split_checkpoint)
    files = files.assign(split=[photo_splits.get((path.parent.name, path.stem)) for path in files.path])
    for excerpt_group in EXCERPT_GROUPS:
        is_in_group = files.excerpt.isin(excerpt_group)
        files.loc[is_in_group, "split"] = assign_seeded_splits(files[is_in_group])
    files = drop_leaking_rows(files)
    write_files(files, output_directory)
    print(files.groupby(["source", "split"]).size().unstack())
