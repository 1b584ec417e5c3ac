# @package _global_
budget:
  steps: {vfrn: 1200, abm: 300, blender: 200}
crop:
  size: 128
generator: {width: 16, batch: 4, perceptual_layers: 2}
train:
  val_every: 200
