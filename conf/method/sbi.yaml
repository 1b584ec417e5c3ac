# @package _global_
# Self-blended images (Shiohara and Yamasaki, CVPR 2022). Training and validation use no other fakes.
defaults:
  - override /backbone: efficientnet_b4
  - override /attention: none
  - override /augment: strong
  - override /optimizer: sam
  - override /scheduler: late_linear

backbone:
  dropout: 0.4
  drop_path: 0.2
  bn_momentum: 0.01
  scaled_to_one: true
train:
  lr: 1e-3
  weight_decay: 0
detector:
  real: 16
  fake: 16
self_blend:
  share: 1
  paired: true
  parts: 0
