# @package _global_
# CORE (Ni et al., CVPR Workshops 2022). The model augments each face twice itself.
defaults:
  - override /model: null
  - override /backbone: xception
  - override /attention: none
  - override /augment: none

model:
  name: core
  _target_: forgery.detection.methods.core.Core
  backbone: ${backbone}
  size: ${crop.size}
  consistency: 1  # the loss weight
backbone:
  size: 299
train:
  lr: 2e-4
  weight_decay: 0
detector:
  real: 16
  fake: 16
  new_layer_lr: 1
