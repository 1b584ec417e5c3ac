# @package _global_
# The size for one CPU core. docs/results.md has its measurements.
crop:
  size: 64
generator: {width: 16, batch: 4, perceptual_layers: 2}
train:
  steps: 11000
  val_every: 1000
