# @package _global_
# The recipe of pretrained.yaml, with a budget for a CPU.
defaults:
  - pretrained
  - _self_

detector:
  real: 6
  fake: 10
train:
  lr: 3e-4
  steps: 3000
  val_every: 750
  eval_batch: 16
