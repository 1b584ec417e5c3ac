"""The cache of 3D reconstructions: one Arrow file per crop shard, named by a hash of its content and the face model."""

import hashlib
import logging
from contextlib import closing
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from filelock import FileLock

from forgery.console import track_progress
from forgery.data.cache.prepare import CropDataset
from forgery.data.cache.shards import Crop, CropReader, open_shard
from forgery.environment import CPU_COUNT
from forgery.faces.guidance import Rendering
from forgery.faces.morphable import FaceModel, FaceParameters, Pose
from forgery.faces.reconstruct import ReconstructedFace, Reconstructor
from forgery.generation.inputs import to_uint8
from forgery.parallel.processes import map_in_processes
from forgery.parallel.ranks import divide_workers, list_part_indices
from forgery.storage.files import compute_sha256, compute_stable_hash, get_cache_directory, write_atomically

logger = logging.getLogger(__name__)

RECONSTRUCTION_VERSION = 1  # incremented when the fit, the rasteriser or the record layout changes
BYTES_PER_PIXEL = 3  # of a compressed record; photographs take 2.6 at 256 px and 3.5 at 64 px
MIN_FACES_PER_WORKER = 128
SCHEMA = pa.schema({"yaw": pa.float32(), "record": pa.large_binary()})


class FaceCache:
    """Random access to the reconstructions of a manifest's crops. The constructor computes those that are missing."""

    def __init__(self, data: CropDataset, reconstructor: Reconstructor) -> None:
        assert data.crop_config
        self.dtype = _build_record_dtype(reconstructor.model, data.crop_config.size)
        self.locations = data.manifest[["shard", "row"]].to_numpy(np.int32)
        directory, model_key = get_cache_directory() / "crops" / "fits", reconstructor.compute_cache_key()
        self.paths = {
            index: directory / f"{_compute_shard_key(data.shards[index], model_key)}.arrow"
            for index in np.unique(self.locations[:, 0]).tolist()
        }
        directory.mkdir(parents=True, exist_ok=True)
        jobs, part_indices = [(data.shards[index], path) for index, path in self.paths.items()], list_part_indices()
        for part in (jobs[index :: len(part_indices)] for index in part_indices):
            # Other ranks and runs on the same data block on this lock, and then find the files cached.
            with FileLock(directory / f".{compute_stable_hash(' '.join(str(path) for _, path in part)):x}.lock"):
                if missing := [(shard, path) for shard, path in part if not _is_readable(path)]:
                    _write_files(missing, reconstructor, self.dtype)

    def read_face(self, index: int) -> ReconstructedFace:
        """Return the reconstruction of manifest row `index`. Its image is black outside the face."""
        shard, row = self.locations[index]
        compressed = _open_file_cached(self.paths[shard])["record"][row].as_buffer()
        [record] = np.frombuffer(pa.decompress(compressed, self.dtype.itemsize, "zstd"), self.dtype)
        scale, x, y, *angles = record["pose"]
        image, pncc = (np.multiply(record[name], 1 / 255, dtype=np.float32) for name in ("masked_image", "pncc"))
        return ReconstructedFace(
            image,
            FaceParameters(Pose(scale, np.array([x, y]), *angles), record["identity"], record["expression"]),
            Rendering(pncc, record["segments"], record["depth"].astype(np.float32), record["landmarks"]),
        )

    def read_yaws(self) -> np.ndarray:
        """Return the fitted yaw of every manifest row, in degrees."""
        yaws = np.zeros(len(self.locations), np.float32)
        for shard, indices in pd.Series(yaws).groupby(self.locations[:, 0]).indices.items():
            yaws[indices] = _open_file_cached(self.paths[shard])["yaw"].to_numpy()[self.locations[indices, 1]]
        return yaws


def _build_record_dtype(model: FaceModel, size: int) -> np.dtype:
    return np.dtype(
        [
            ("pose", "f8", 6),  # scale, translation x and y, pitch, yaw and roll
            ("identity", "f8", len(model.identity)),
            ("expression", "f8", len(model.expression)),
            ("landmarks", "f8", (68, 2)),
            ("depth", "f2", (size, size)),
            ("masked_image", "u1", (size, size, 3)),  # decompresses in a tenth of the time of the crop's PNG
            ("pncc", "u1", (size, size, 3)),
            ("segments", "u1", (size, size)),
        ]
    )


def _compute_shard_key(shard: Path, model_key: str) -> str:
    table = open_shard(shard)
    hasher = hashlib.blake2b(f"{RECONSTRUCTION_VERSION} {model_key}".encode(), digest_size=16)
    hasher.update(table.schema.metadata.get(b"checksum") or compute_sha256(shard).encode())
    hasher.update(b"".join(table["landmarks"].to_pylist()))  # the checksum has only 32 bits
    return hasher.hexdigest()


def _open_file(path: Path) -> pa.Table:
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


_open_file_cached = lru_cache(maxsize=8192)(_open_file)


def _is_readable(path: Path) -> bool:
    try:
        return bool(_open_file(path).schema == SCHEMA)
    except (OSError, pa.ArrowException):
        return False


def _write_files(jobs: list[tuple[Path, Path]], reconstructor: Reconstructor, dtype: np.dtype) -> None:
    """Write one file for each of `jobs`, which is the path of a crop shard and the path of its reconstructions."""

    def write_file(job: tuple[Path, Path]) -> None:
        shard, path = job
        crops = CropReader(pd.DataFrame({"shard": 0, "row": range(len(open_shard(shard)))}), [shard])
        rows = [_build_row(crops[row], reconstructor, dtype) for row in range(len(crops))]
        with write_atomically(path) as temporary_path, pa.ipc.new_file(str(temporary_path), SCHEMA) as writer:
            writer.write_table(pa.Table.from_pylist(rows, SCHEMA))

    face_count = sum(len(open_shard(shard)) for shard, _ in jobs)
    megabytes = face_count * BYTES_PER_PIXEL * np.prod(dtype["segments"].shape) / 1e6
    logger.info("Reconstructing %d faces. They add about %s MB to the crop cache.", face_count, f"{megabytes:,.1f}")
    worker_count = min(divide_workers(CPU_COUNT), face_count // MIN_FACES_PER_WORKER)
    with closing(map_in_processes(write_file, jobs, worker_count)) as results:
        list(track_progress(results, "Reconstructing faces", len(jobs)))


def _build_row(crop: Crop, reconstructor: Reconstructor, dtype: np.dtype) -> dict[str, float | bytes]:
    [face] = reconstructor([crop.image], [crop.landmarks])
    pose, rendering = face.parameters.pose, face.rendering
    fields = (
        [pose.scale, *pose.translation, pose.pitch, pose.yaw, pose.roll],
        face.parameters.identity,
        face.parameters.expression,
        rendering.landmarks,
        rendering.depth,
        to_uint8(face.masked_image),
        to_uint8(rendering.pncc),
        rendering.segments,
    )
    return {"yaw": pose.yaw, "record": pa.compress(np.array(fields, dtype).tobytes(), "zstd", asbytes=True)}
