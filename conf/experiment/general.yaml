# @package _global_
# The recipe for someone who wants a detector. docs/general.md gives the reasons.
defaults:
  - override /model: two_kinds
  - override /backbone: clip_base
  - override /placement: late
  - override /map_loss: balanced
  - override /augment: everyday
  - override /pseudo_fakes: recent
  - override /budget: fast

backbone:
  tune: adapters
  adapt_mlp: true
crop:
  align: true
  size: 160
  margin: 0.95
train:
  lr: 5e-4
detector:
  real: 6
  fake: 10
  balance: 0.7
  new_layer_lr: 0.4
self_blend:
  share: 0.6
  paired: true
  splices: 0.6
  parts: 0
supervision:
  weight: 0.5
