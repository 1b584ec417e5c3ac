# @package _global_
budget:
  steps: {detector: 240}
crop:
  size: 112
  margin: 1.2
train:
  val_every: 60
