import os
import signal
import sys

import pytest
from torch.utils.data import DataLoader

from forgery.config.compose import to_settings
from forgery.engine import dispatch
from forgery.runs.directory import RunDirectory
from forgery.sweeps.pool import JobPool
from forgery.training.requeue import install_requeue_handler
from tests.helpers import TINY_DETECTOR, compose_config, run_training
from tests.training.interruption import interrupt_after_first_checkpoint


@pytest.fixture
def scontrol_log(tmp_path, monkeypatch):
    """Simulate SLURM job 7, and return the file in which a fake `scontrol` records its calls."""
    (log_path := tmp_path / "scontrol.log").touch()
    (scontrol := tmp_path / "scontrol").write_text(f"#!/bin/sh\necho $@ >> {log_path}\n")
    scontrol.chmod(0o755)
    for name, value in {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "1", "PATH": f"{tmp_path}:{os.environ['PATH']}"}.items():
        monkeypatch.setenv(name, value)
    previous_handler = signal.getsignal(signal.SIGUSR1)
    yield log_path
    signal.signal(signal.SIGUSR1, previous_handler)


def send_requeue_signal(*_):
    signal.raise_signal(signal.SIGUSR1)


def test_requeued_job_resumes_and_tests_best_checkpoint(tmp_path, monkeypatch, scontrol_log):
    expected = run_training(tmp_path / "uninterrupted", *TINY_DETECTOR)
    monkeypatch.setenv("SLURM_JOB_ID", "8")
    with interrupt_after_first_checkpoint():
        run_training(tmp_path / "first", *TINY_DETECTOR)
    send_requeue_signal()
    assert scontrol_log.read_text() == "requeue 8\n"
    (tmp_path / "first/hpc_ckpt_1.ckpt").write_text("left by release 0.1.0")
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert run_training(tmp_path / "later", *TINY_DETECTOR) is None
    assert run_training(tmp_path / "first", *TINY_DETECTOR)["test"] == expected["test"]


def test_signal_before_data_preparation_requeues_job(tmp_path, monkeypatch, scontrol_log):
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # the default action would kill pytest
    monkeypatch.setattr(dispatch, "dispatch_job", send_requeue_signal)
    run_training(tmp_path / "run", *TINY_DETECTOR)
    assert scontrol_log.read_text() == "requeue 7\n"


def test_repeated_signal_requeues_once(scontrol_log):
    install_requeue_handler()
    send_requeue_signal()
    send_requeue_signal()
    assert scontrol_log.read_text() == "requeue 7\n"


def test_loader_workers_do_not_requeue(scontrol_log):
    install_requeue_handler()
    loader = DataLoader(range(2), num_workers=2, worker_init_fn=send_requeue_signal, multiprocessing_context="fork")
    assert len(list(loader)) == 2 and scontrol_log.read_text() == ""


def test_sweep_job_survives_requeue_signals(tmp_path, scontrol_log):
    code = "import os, signal; os.kill(os.getpid(), signal.SIGUSR1); os.kill(os.getpid(), signal.SIGUSR2)"
    pool = JobPool(to_settings(compose_config()), 1)
    pool.start_job([sys.executable, "-c", code], RunDirectory(tmp_path), "job")
    pool.wait_for_jobs()
    assert not pool.failure_paths


def test_slurm_array_task_requeues_only_itself(monkeypatch, scontrol_log):
    monkeypatch.setenv("SLURM_ARRAY_JOB_ID", "7")
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "3")
    install_requeue_handler()
    send_requeue_signal()
    assert scontrol_log.read_text() == "requeue 7_3\n"
