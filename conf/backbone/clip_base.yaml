# @package _global_
defaults: [timm, _self_]

backbone:
  name: clip_base
  model: vit_base_patch16_clip_quickgelu_224.openai
  readout: 4
  points:
    early: blocks.2
    middle: blocks.5
    late: joined
train:
  lr: 2e-5
