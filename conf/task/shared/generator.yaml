# @package _global_
# Settings shared by all generator tasks.
defaults:
  - _self_
  - optional /budget/generator@_global_: ${budget}

crop:
  margin: 1.35
train:
  lr: 1e-3
  betas: [0.5, 0.999]
  monitor: val/loss
  monitor_mode: min
