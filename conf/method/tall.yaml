# @package _global_
# TALL (Xu et al., ICCV 2023): four frames tiled into one image, for a Swin transformer with wide windows.
defaults:
  - override /input: clip
  - override /model: tall
  - override /backbone: swin_base
  - override /attention: none
  - override /augment: tall
  - override /optimizer: adamw
  - override /scheduler: cosine

input:
  frames: 4
  stride: 1
backbone:
  size: 112  # the size of each frame
  drop_path: 0.1
  windows: [14, 14, 14, 7]
train:
  lr: 1.5e-5
  weight_decay: 1e-5
detector:
  real: 16
  fake: 16
