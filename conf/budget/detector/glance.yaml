# @package _global_
budget:
  steps: {detector: 60}
crop:
  size: 96
  margin: 1.2
train:
  val_every: 30
