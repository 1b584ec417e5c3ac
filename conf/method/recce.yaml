# @package _global_
# RECCE (Cao et al., CVPR 2022): reconstruction of reals guides the classifier.
defaults:
  - override /model: null
  - override /backbone: xception
  - override /attention: none
  - override /augment: deepfakebench

model:
  name: recce
  _target_: forgery.detection.methods.recce.Recce
  backbone: ${backbone}
  size: ${crop.size}
  stage_ends: [block4, block7, block8, act4]  # children of the backbone
  width: 256  # the decoder's channels
  reconstruction: 0.1  # these two are loss weights
  metric: 0.1
backbone:
  size: 299
train:
  lr: 2e-4
  weight_decay: 1e-5
detector:
  real: 16
  fake: 16
  new_layer_lr: 1
