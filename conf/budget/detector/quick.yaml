# @package _global_
budget:
  steps: {detector: 160}
crop:
  size: 112
  margin: 1.2
train:
  val_every: 40
