# @package _global_
defaults: [timm, _self_]

backbone:
  name: efficientnet_b0
  model: efficientnet_b0.ra_in1k
  points:
    early: blocks.2
    middle: blocks.4
    late: blocks.6
train:
  lr: 1e-3
