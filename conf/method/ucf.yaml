# @package _global_
# UCF (Yan et al., ICCV 2023): only the features that all fake types share are classified.
defaults:
  - override /model: null
  - override /backbone: xception
  - override /attention: none
  - override /augment: deepfakebench

model:
  name: ucf
  _target_: forgery.detection.methods.ucf.Ucf
  backbone: ${backbone}
  size: ${crop.size}
  width: 512
  fake_type: 0.1  # these three are loss weights
  reconstruction: 0.3
  contrastive: 0.05
  margin: 3
backbone:
  size: 256
train:
  lr: 2e-4
  weight_decay: 5e-4
detector:
  real: 16
  fake: 16
  paired: true
  new_layer_lr: 1
