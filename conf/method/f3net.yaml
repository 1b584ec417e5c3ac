# @package _global_
# F3-Net (Qian et al., ECCV 2020), as DeepfakeBench runs it: only the frequency-aware decomposition.
defaults:
  - override /model: null
  - override /backbone: xception
  - override /attention: none
  - override /augment: deepfakebench

model:
  name: f3net
  _target_: forgery.detection.methods.f3net.F3Net
  backbone: ${backbone}
  size: ${crop.size}
backbone:
  size: 256
train:
  lr: 2e-4
  weight_decay: 5e-4
detector:
  real: 16
  fake: 16
  new_layer_lr: 1
