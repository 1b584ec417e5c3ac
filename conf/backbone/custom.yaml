# @package _global_
defaults: [timm, _self_]

backbone:
  name: custom
  model: custom
  weights: random  # the paper trains it from scratch
  size: 128
  points:
    early: blocks.1
    middle: merge
    late: exit
train:
  lr: 1e-3
