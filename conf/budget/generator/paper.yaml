# @package _global_
budget:
  steps: {vfrn: 200000, abm: 50000, blender: 50000}
crop:
  size: 256
generator: {width: 64, batch: 8, perceptual_layers: 5}
train:
  val_every: 2000
  lr: 2e-4
trials: {pairs: 5000}  # FID needs more distinct targets than Inception has features
