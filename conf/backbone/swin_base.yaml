# @package _global_
defaults: [timm, _self_]

backbone:
  name: swin_base
  model: swin_base_patch4_window7_224.ms_in22k
train:
  lr: 2e-5
