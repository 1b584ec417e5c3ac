# @package _global_
budget:
  steps: {vfrn: 9000, abm: 500, blender: 500}
crop:
  size: 128
generator: {width: 24, batch: 8, perceptual_layers: 2}
train:
  val_every: 1000
