# @package _global_
# The FaceForensics++ baseline (Rössler et al., ICCV 2019), as DeepfakeBench runs it: a plain classifier.
defaults:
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
