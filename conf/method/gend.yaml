# @package _global_
# GenD (Yermakov et al., WACV 2026): only the layer norms and a linear classifier are trained.
defaults:
  - override /model: gend
  - override /backbone: clip_large
  - override /attention: none
  - override /augment: deepfakebench
  - override /optimizer: adamw
  - override /scheduler: cosine

backbone:
  tune: norms
crop:
  align: true
train:
  lr: 3e-4
  weight_decay: 0
detector:
  real: 16
  fake: 16
