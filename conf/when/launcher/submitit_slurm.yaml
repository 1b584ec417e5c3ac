# @package _global_
# With submitit's default of 0, a job that reaches its time limit is not requeued.
hydra:
  launcher:
    max_num_timeout: 100
