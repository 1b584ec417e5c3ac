"""Measure time and memory at 300,000 manifest rows and at ten times that.

Cropping is the same work for every file, so it is excluded: the shards are written directly, with 8 px crops.
"""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import torch
from torch.utils.data import DataLoader

from benchmarks.timing import read_memory_mb
from forgery.data.cache import prepare
from forgery.data.cache.shards import SCHEMA
from forgery.data.dataset import Sample, SampleDataset, SampleIds
from forgery.data.listing import Item, Listing
from forgery.data.sampling import DetectorBatchSampler
from forgery.data.splits.assign import SplitConfig, assign_splits
from forgery.data.splits.audit import audit_dataset
from forgery.detection.module import DetectorModule, ObjectiveConfig
from forgery.detection.output import Output
from forgery.evaluation.summary import summarise_scores
from forgery.faces.crop import CropConfig
from forgery.media.images import to_png

SIZES = (300_000, 3_000_000)


def write_synthetic_shards(items: object, plan: list[tuple[Path, np.ndarray]], *options: object) -> None:
    rng = np.random.default_rng(0)
    constants = {"frame": 0, "encoding": "JPEG", "quantiser": 1, "width": 8, "height": 8, "mask": None}
    constants |= {"corners": bytes(256), "landmarks": bytes(544), "image": to_png(np.zeros((8, 8, 3), np.uint8))}
    schema = SCHEMA.with_metadata({"format": "1", "skipped": '{"files": [], "faceless_frames": 0}'})
    for path, rows in plan:
        count = len(rows)
        columns = {
            name: pa.repeat(pa.scalar(value, SCHEMA.field(name).type), count) for name, value in constants.items()
        }
        fingerprints = pa.Array.from_buffers(pa.binary(32), count, [None, pa.py_buffer(rng.bytes(32 * count))])
        columns |= {"item": np.arange(count), "digest": rng.integers(2**62, size=count), "fingerprint": fingerprints}
        with pa.ipc.new_file(str(path), schema) as file:
            file.write_table(pa.table(columns, schema))


def measure_stages(count: int) -> dict[str, float]:
    metrics = {}

    @contextmanager
    def record_duration(name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        metrics[f"{name}, s"] = time.perf_counter() - start

    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch.object(prepare, "_write_shards", write_synthetic_shards),
    ):
        os.environ["FORGERY_CACHE"], root = directory, Path(directory)
        with record_duration("listing"):
            listing = Listing("big", root, (Item(root / f"{n:08}.jpg", n % 2, str(n // 10)) for n in range(count)))
        with record_duration("cache keys, shards and manifest"):
            data = prepare.prepare_crops([listing], CropConfig(8), None, 1)
        with record_duration("splits and audit"):
            data = assign_splits(data, SplitConfig())
            audit_dataset(data.manifest, data.open_crops().read_corners)
        metrics["manifest, MB"] = data.manifest.memory_usage(deep=True).sum() / 2**20
        metrics["private memory of a loader worker, MB"] = measure_worker_memory(data.select_split("train"))
        with record_duration("evaluation of the test split"):
            metrics["kept for each test face, bytes"] = evaluate_test_split(data.select_split("test"))
    return metrics | {"peak memory, MB": read_memory_mb("VmHWM")}


def measure_worker_memory(data: prepare.CropDataset) -> float:
    batch_sampler = DetectorBatchSampler(data.manifest, 6, 10, 0, 0)
    batches = [batch_sampler(batch_index) for batch_index in range(310)]
    loader = iter(DataLoader(SampleDataset(data), batch_sampler=batches, num_workers=2, multiprocessing_context="fork"))
    for _ in range(300):
        next(loader)
    return max(
        read_memory_mb("Private_Dirty", child.pid, "smaps_rollup") for child in multiprocessing.active_children()
    )


def evaluate_test_split(data: prepare.CropDataset) -> float:
    """Run the test steps with random 19×19 maps, and return the bytes retained per face."""
    network, labels = torch.nn.Identity(), torch.tensor(data.manifest.label.to_numpy())
    metadata = mock.Mock(score="softmax", added_outputs=[], fake_types=[], attribution=None, class_count=2)
    detector = DetectorModule(network, metadata, ObjectiveConfig(), mock.Mock(steps=1))
    with mock.patch.object(network, "forward", lambda x: Output(torch.randn(len(x), 2), torch.rand(len(x), 1, 19, 19))):
        for rows in torch.arange(len(labels)).split(256):
            masks = (255 * labels[rows, None, None]).byte().expand(-1, 19, 19)
            fake_types, ids = ["real"] * len(rows), SampleIds(*[rows] * 4)
            detector.test_step(Sample(masks, masks, labels[rows], rows >= 0, rows, fake_types, rows < 0, {}, ids), 0)
    detector._trainer = mock.Mock(world_size=1)
    detector.on_test_epoch_end()
    columns = {name: values for name, values in detector.results.items() if values.ndim == 1}
    summarise_scores(data.manifest.assign(**columns, score=0.5), None)
    return sum(values.nbytes for values in detector.results.values()) / len(labels)


def main() -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        small, large = pool.map(measure_stages, SIZES)
    print(f"  at {SIZES[0]:,} and at {SIZES[1]:,} rows")
    for name in small:
        print(f"  {name}: {small[name]:.1f} and {large[name]:.1f}, {large[name] / small[name]:.1f}×")
