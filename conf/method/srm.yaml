# @package _global_
# SRM (Luo et al., CVPR 2021): an RGB stream and a noise stream, with cross-attention.
defaults:
  - override /model: null
  - override /backbone: xception
  - override /attention: none
  - override /augment: deepfakebench

model:
  name: srm
  _target_: forgery.detection.methods.srm.Srm
  backbone: ${backbone}
  size: ${crop.size}
  stage_ends: [act1, act2, block3, block7, act4]  # children of the backbone
  margin: 0.45  # these two set the additive-margin softmax
  scale: 30
backbone:
  size: 256
train:
  lr: 2e-4
  weight_decay: 5e-4
detector:
  real: 16
  fake: 16
  new_layer_lr: 1
