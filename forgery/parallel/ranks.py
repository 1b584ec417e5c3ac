"""Division of cached work between the ranks that torchrun or srun starts at once. It needs no process group."""

import os


def list_part_indices() -> list[int]:
    """Return the indices of one part of the work per rank, starting with this rank's own.

    Every rank locks each part in turn and computes what is not cached, so a rank that is late or absent blocks no one.
    """
    for rank_name, size_name in [("RANK", "WORLD_SIZE"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")]:
        if rank_name in os.environ and size_name in os.environ:
            rank, world_size = int(os.environ[rank_name]), int(os.environ[size_name])
            return [(rank + offset) % world_size for offset in range(world_size)]
    return [0]


def divide_workers(worker_count: int) -> int:
    """Return this rank's share of `worker_count`. Unlike SLURM's tasks, torchrun's ranks all see the node's cores."""
    return max(worker_count // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)
