from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, local

import numpy as np
import pandas as pd
import pytest

from forgery.data.cache import embeddings, prepare
from forgery.parallel.ranks import list_part_indices
from tests.data.cache.preparation import prepare_directory
from tests.synthetic_media import create_texture, save_image


@pytest.mark.parametrize("names", [("RANK", "WORLD_SIZE"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")])
def test_rank_starts_with_its_own_part(monkeypatch, names):
    monkeypatch.setenv(names[0], "1")
    monkeypatch.setenv(names[1], "3")
    assert list_part_indices() == [1, 2, 0]


def test_two_ranks_crop_disjoint_files_at_once(tmp_path, monkeypatch):
    for index in range(12):
        save_image(tmp_path / f"{('real', 'fake')[index % 2]}/{index}.png", create_texture(index, (32, 32)))
    rank, both_are_cropping, extract_crops = local(), Barrier(2, timeout=60), prepare.extract_crops

    def record_extraction(item, *args):
        if not rank.paths:
            both_are_cropping.wait()
        rank.paths.append(item.path)
        return extract_crops(item, *args)

    def run_rank(part_indices):
        rank.part_indices, rank.paths = part_indices, []
        return prepare_directory(tmp_path).manifest, rank.paths

    monkeypatch.setattr(prepare, "extract_crops", record_extraction)
    monkeypatch.setattr(prepare, "list_part_indices", lambda: rank.part_indices)
    monkeypatch.setattr(prepare, "track_progress", lambda items, *args: items)
    monkeypatch.setattr(prepare, "map_in_processes", lambda function, items, _: (function(item) for item in items))
    with ThreadPoolExecutor(2) as pool:
        (first, first_paths), (second, second_paths) = pool.map(run_rank, [[0, 1], [1, 0]])
    assert sorted(first_paths + second_paths) == sorted(first.path) and len(first) == 12
    pd.testing.assert_frame_equal(first, second)


def test_embeddings_of_all_parts_follow_order_of_files(monkeypatch):
    def compute_shard(files):
        rows = np.zeros(len(files), embeddings.EMBEDDING_DTYPE)
        rows["digest"], rows["frame"] = files.digest, files.frame
        return rows

    monkeypatch.setattr(embeddings, "_compute_shard", compute_shard)
    monkeypatch.setattr(embeddings, "list_part_indices", lambda: [2, 3, 0, 1])  # part 0 is empty
    files = pd.DataFrame({"digest": [7, -3, 2, 7, 1], "frame": 0})
    assert embeddings.compute_embeddings(files, 1)["digest"].tolist() == [7, -3, 2, 7, 1]
