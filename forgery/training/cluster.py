"""The ranks of a job: their cluster environment under SLURM, their CPUs, and the exchange of objects."""

import os
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)


def select_cluster_environment(is_distributed: bool) -> ClusterEnvironment | None:
    """Return the cluster environment under SLURM, or None elsewhere to use Lightning's default.

    Under SLURM, the default would give a world size of 1 to a single task with several GPUs.
    """
    if "SLURM_JOB_ID" not in os.environ and "SLURM_NTASKS" not in os.environ:
        return None
    if TorchElasticEnvironment.detect():
        return TorchElasticEnvironment()
    task_count = int(os.environ.get("SLURM_NTASKS", 1))
    if task_count == 1 or not is_distributed or not SLURMEnvironment.detect():  # it is false in an interactive shell
        return LightningEnvironment()
    os.environ.setdefault("SLURM_NTASKS_PER_NODE", str(task_count // int(os.environ.get("SLURM_NNODES", 1))))
    return SLURMEnvironment(auto_requeue=False)  # see `install_requeue_handler`


def count_ranks_sharing_cpus(trainer: Trainer) -> int:
    """Return the ranks on this node, or 1 if SLURM starts one task per rank, because each task has dedicated CPUs."""
    has_task_per_rank = isinstance(getattr(trainer.strategy, "cluster_environment", None), SLURMEnvironment)
    return 1 if has_task_per_rank else trainer.num_devices


def gather_objects[T](trainer: Trainer, value: T) -> list[T]:
    """Return the `value` of every rank, on every rank."""
    values: list[Any] = [value] * trainer.world_size
    if trainer.world_size > 1:
        torch.distributed.all_gather_object(values, value)
    return values
