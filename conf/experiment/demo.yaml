# @package _global_
# `make demo`: a small pretrained network that localises the edits in the rendered sample.
defaults:
  - override /backbone: resnet18
  - override /placement: middle
  - override /map_loss: balanced
