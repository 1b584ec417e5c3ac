# @package _global_
defaults: [timm, _self_]

backbone:
  name: clip_large
  model: vit_large_patch14_clip_quickgelu_224.openai
train:
  lr: 2e-5
