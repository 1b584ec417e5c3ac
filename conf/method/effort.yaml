# @package _global_
# Effort (Yan et al., ICML 2025): only the weakest singular direction of each attention weight is trained.
defaults:
  - override /model: effort
  - override /backbone: clip_large
  - override /attention: none
  - override /augment: deepfakebench

train:
  lr: 2e-4
  weight_decay: 5e-4
detector:
  real: 16
  fake: 16
  new_layer_lr: 1
