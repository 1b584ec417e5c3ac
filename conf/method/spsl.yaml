# @package _global_
# Spatial-phase shallow learning (Liu et al., CVPR 2021), as DeepfakeBench runs it.
defaults:
  - override /model: spsl
  - override /backbone: xception
  - override /attention: none
  - override /augment: deepfakebench

backbone:
  size: 256
train:
  lr: 2e-4
  weight_decay: 5e-4
detector:
  real: 16
  fake: 16
