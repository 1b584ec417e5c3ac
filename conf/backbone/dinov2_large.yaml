# @package _global_
defaults: [dinov2_small, _self_]

backbone:
  name: dinov2_large
  model: vit_large_patch14_dinov2.lvd142m
  depth: 20  # of 24
  points:
    early: blocks.7
    middle: blocks.13
