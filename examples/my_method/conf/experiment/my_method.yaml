# @package _global_
defaults:
  - override /model: compact_reals
  - override /backbone: resnet18
  - override /attention: bottleneck
  - override /map_loss: balanced
  - override /pseudo_fakes: patches
  - override /callbacks: weight_norm

self_blend:
  share: 0.3
