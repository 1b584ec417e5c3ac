# @package _global_
# A small transformer over the features of each frame of a clip. It accepts any backbone.
defaults:
  - override /input: clip
  - override /model: temporal
  - override /backbone: resnet18
  - override /attention: none
  - override /augment: deepfakebench

train:
  lr: 3e-4
detector:
  real: 4
  fake: 4
  new_layer_lr: 1
