# @package _global_
defaults: [timm, _self_]

backbone:
  name: resnet18
  model: resnet18.a1_in1k
  points:
    early: layer2
    middle: layer3
    late: layer4
train:
  lr: 1e-3
