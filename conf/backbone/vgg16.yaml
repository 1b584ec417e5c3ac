# @package _global_
defaults: [timm, _self_]

backbone:
  name: vgg16
  model: vgg16.tv_in1k
  points:  # after the second, third and fourth pool
    early: features.9
    middle: features.16
    late: features.23
train:
  lr: 5e-5
