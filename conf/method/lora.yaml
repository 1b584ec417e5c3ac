# @package _global_
# Low-rank adapters (Hu et al., ICLR 2022) on the attention layers.
defaults:
  - override /backbone: clip_large
  - override /attention: none
  - override /augment: deepfakebench

backbone:
  tune: adapters
train:
  lr: 2e-4
  weight_decay: 0
detector:
  real: 16
  fake: 16
  new_layer_lr: 1
