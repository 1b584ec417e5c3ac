"""Execution of one Hydra job: data preparation, training, testing and publishing of results."""
