# @package _global_
budget:
  steps: {detector: 300}
crop:
  size: 168
  margin: 0.8
train:
  val_every: 100
