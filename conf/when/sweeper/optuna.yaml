# @package _global_
# A seeded sampler repeats its trials, so a rerun skips the finished ones and continues where the search stopped.
hydra:
  sweeper:
    sampler:
      seed: 0
