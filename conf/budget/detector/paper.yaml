# @package _global_
budget:
  steps: {detector: 100000}
crop:
  size: ${backbone.size}
  margin: 1.3
train:
  val_every: 2000
  lr: 1e-4
  weight_decay: 1e-3
detector:
  new_layer_lr: 1
