"""Split each evaluation excerpt into a development split and a test split that share no source video or identity.

python scripts/shipped/evaluation_sets.py EXCERPTS PHOTOS EVALUATION

EVALUATION/dev/NAME and EVALUATION/test/NAME get real/ and fake/TYPE/, with links to the files. Identities that appear
in PHOTOS, which the detector trains on, are excluded.
"""

import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from forgery.data.readers import ffpp, folder
from forgery.data.splits.duplicates import label_connected_components
from forgery.data.splits.identities import SAME_IDENTITY_THRESHOLD, cluster_identities
from forgery.faces.crop import CropConfig
from forgery.faces.identity import EMBEDDING_SIZE
from forgery.faces.locate import FaceLocator
from forgery.media.files import is_video, list_media_files
from forgery.media.images import read_image
from forgery.media.video import read_frames

PAIRED_BY_NAME = ("uadfv", "dfdc", "ffpp")  # a fake has its real's name, so only real images are matched by face
MATCHED_BY_FACE = ("portraits", "inswapper", "lipsync", "talking_heads", "real_clips")
locator = FaceLocator(CropConfig(112))


def compute_embeddings(paths: list[Path]) -> np.ndarray:
    """Return the embedding of the largest face in each image or first frame of `paths`, or zeros if it has no face."""
    embeddings = np.zeros((len(paths), EMBEDDING_SIZE))
    for index, path in enumerate(paths):
        image = next(read_frames(path, [0])).image if is_video(path) else read_image(path)
        if faces := locator.detect_faces(image)[:1]:
            embeddings[index] = locator.compute_embeddings(image, faces)[0]
    return embeddings


def match_identities(embeddings: np.ndarray, known_embeddings: np.ndarray) -> np.ndarray:
    """Return a mask of the `embeddings` whose identity is among `known_embeddings`."""
    return (embeddings @ known_embeddings.T >= SAME_IDENTITY_THRESHOLD).any(axis=1)


def name_groups(items: pd.DataFrame, embedded_items: pd.DataFrame, embeddings: np.ndarray) -> pd.Series:
    """Map each `person` of `items` to the first name in its group. A matching face or a donor links two names."""
    cluster_names = embedded_items.person.to_numpy()[cluster_identities(embeddings)] if len(embedded_items) else []
    name_pairs = [
        *zip(embedded_items.person, cluster_names, strict=True),
        *items[items.donor != ""][["person", "donor"]].to_numpy(),
    ]
    names = pd.Index(sorted({*items.person, *items.donor} - {""}))
    edges = np.array([names.get_indexer(pair) for pair in name_pairs], int).reshape(-1, 2).T
    return pd.Series(names, names).groupby(label_connected_components(edges, len(names))).transform("min")


def write_splits(name: str, root: Path, training_embeddings: np.ndarray, output_directory: Path) -> None:
    items = (ffpp if name == "ffpp" else folder).read(str(root)).items
    embedded_items = items if name in MATCHED_BY_FACE else items[(items.label == 0) & ~items.path.map(is_video)]
    embeddings = compute_embeddings(list(map(Path, embedded_items.path)))
    group_names = name_groups(items, embedded_items, embeddings)
    is_trained = match_identities(embeddings, training_embeddings) & (embedded_items.label == 0)
    is_excluded = items.person.isin(embedded_items.person[is_trained]) & (name in MATCHED_BY_FACE)
    for item in items[~is_excluded].itertuples():
        split = ("dev", "test")[zlib.crc32(group_names[item.person].encode()) % 2]
        fake_type = name if item.kind == "fake" else item.kind
        link = output_directory / split / name / (f"fake/{fake_type}" if item.label else "real") / Path(item.path).name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(item.path)
    print(f"{name}: {len(items)} files, of which {is_excluded.sum()} show an identity in PHOTOS", flush=True)


if __name__ == "__main__":
    excerpts, photos, output_directory = map(Path, sys.argv[1:])
    training_embeddings = compute_embeddings(list_media_files(photos / "real"))
    for name in MATCHED_BY_FACE + PAIRED_BY_NAME:
        write_splits(name, excerpts / name, training_embeddings, output_directory)
