# @package _global_
defaults: [dinov2_small, _self_]

backbone:
  name: dinov2_base
  model: vit_base_patch14_dinov2.lvd142m
