import os

import pytest
from pytorch_lightning.plugins.environments import LightningEnvironment, SLURMEnvironment, TorchElasticEnvironment

from forgery.environment import is_first_rank
from forgery.training.cluster import select_cluster_environment


@pytest.mark.parametrize(
    ("variables", "expected_type"),
    [
        ({"SLURM_NTASKS": "1"}, LightningEnvironment),
        ({"SLURM_NTASKS": "4"}, SLURMEnvironment),
        ({"SLURM_NTASKS": "2", "SLURM_JOB_NAME": "bash"}, LightningEnvironment),
        ({"SLURM_NTASKS": "2", "SLURM_JOB_NAME": "interactive"}, LightningEnvironment),
        ({"SLURM_NTASKS": "2", "SLURM_PROCID": "1", "RANK": "0", "TORCHELASTIC_RUN_ID": "a"}, TorchElasticEnvironment),
    ],
)
def test_slurm_variables_select_cluster_environment(monkeypatch, variables, expected_type):
    monkeypatch.setattr(os, "environ", os.environ | {"SLURM_JOB_ID": "7"} | variables)
    assert type(select_cluster_environment(is_distributed=True)) is expected_type and is_first_rank()
