# @package _global_
budget:
  steps: {vfrn: 500, abm: 200, blender: 150}
crop:
  size: 96
generator: {width: 16, batch: 4, perceptual_layers: 2}
train:
  val_every: 100
