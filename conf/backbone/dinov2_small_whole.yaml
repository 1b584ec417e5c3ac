# @package _global_
# All twelve blocks and timm's own head, as the methods that were published on CLIP use their backbone.
defaults: [timm, _self_]

backbone:
  name: dinov2_small
  model: vit_small_patch14_dinov2.lvd142m
