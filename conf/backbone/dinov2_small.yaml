# @package _global_
defaults: [timm, _self_]

backbone:
  name: dinov2_small
  model: vit_small_patch14_dinov2.lvd142m
  freeze: early
  depth: 8  # of 12; the last four add little here
  readout: 4
  points:
    early: blocks.3
    middle: blocks.5
    late: joined
train:
  lr: 5e-5
