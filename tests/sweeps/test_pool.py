import sys
from types import SimpleNamespace

import pytest

from forgery.config.compose import to_settings
from forgery.runs.directory import RunDirectory
from forgery.sweeps import pool as pool_module
from forgery.sweeps.pool import Gpu, JobPool, allocate_worker_slots
from tests.helpers import compose_config


def test_duplicate_output_is_forwarded_only_from_jobs_with_results(tmp_path, capsys):
    pool = JobPool(to_settings(compose_config()), 1)
    (tmp_path / "resumed/checkpoints").mkdir(parents=True)
    (tmp_path / "resumed/checkpoints/last.ckpt").touch()
    line_counts = []
    for name in ("first", "second", "resumed"):
        (tmp_path / name).mkdir(exist_ok=True)
        pool.start_job([sys.executable, "-c", "print('duplicate')"], RunDirectory(tmp_path / name), name)
        pool.wait_for_jobs()
        line_counts.append(capsys.readouterr().out.count("duplicate"))
    assert line_counts == [1, 0, 1]


@pytest.fixture
def set_machine(monkeypatch):
    def set_machine(core_count, host_gb, gpu_gb):
        gpus = [Gpu(str(index), size << 30) for index, size in enumerate(gpu_gb)]
        monkeypatch.setattr(pool_module, "list_cores", lambda: list(range(core_count)))
        monkeypatch.setattr(pool_module, "list_gpus", lambda: gpus)
        monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=host_gb << 30))
        return gpus

    return set_machine


@pytest.mark.parametrize(
    ("core_count", "host_gb", "gpu_gb", "expected_gpu_ids"),
    [
        (16, 128, [79], "00000000"),
        (6, 128, [79], "000"),
        (16, 16, [79], "00"),
        (16, 128, [23, 79], "0101"),
        (2, 8, [6, 6, 6], "012"),
    ],
    ids=["job_count", "cores", "host_memory", "smallest_gpu", "at_least_one"],
)
def test_jobs_per_gpu_follow_scarcest_resource(set_machine, core_count, host_gb, gpu_gb, expected_gpu_ids):
    slots = allocate_worker_slots("auto", 8, set_machine(core_count, host_gb, gpu_gb))
    assert "".join(slot.environment["CUDA_VISIBLE_DEVICES"] for slot in slots) == expected_gpu_ids


def test_cores_are_divided_by_gpu(set_machine):
    slots = allocate_worker_slots(4, 8, set_machine(4, 128, [79, 79]))
    assert [slot.cores for slot in slots] == [[0, 2], [1, 3], [0, 2], [1, 3]]


def test_cores_are_divided_by_job_without_gpu(set_machine):
    assert [slot.cores for slot in allocate_worker_slots("auto", 8, set_machine(4, 8, []))] == [[0, 2], [1, 3]]


@pytest.mark.parametrize(
    ("exit_codes", "attempt_count", "has_failed"),
    [([1, 0], 2, False), ([1, 1], 2, True), ([2], 1, True)],
    ids=["fits_alone", "fails_alone", "user_error"],
)
def test_job_that_fails_on_shared_gpu_is_retried_alone(tmp_path, set_machine, exit_codes, attempt_count, has_failed):
    set_machine(4, 128, [79])
    pool = JobPool(to_settings(compose_config()), 2)
    script = (
        "import os, sys; print('threads', os.environ['OMP_NUM_THREADS']); "
        f"sys.exit({exit_codes}[os.environ['OMP_NUM_THREADS'] == '4'])"
    )
    pool.start_job([sys.executable, "-c", script], RunDirectory(tmp_path), "job")
    pool.wait_for_jobs()
    assert (tmp_path / "log.txt").read_text().splitlines() == ["threads 2", "threads 4"][:attempt_count]
    assert (tmp_path / "failure.txt").exists() == bool(pool.failure_paths) == has_failed
