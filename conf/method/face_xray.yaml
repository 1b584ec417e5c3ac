# @package _global_
# Face X-ray (Li et al., CVPR 2020). Training and validation use only blends of two real faces.
defaults:
  - override /model: null
  - override /backbone: timm
  - override /attention: none
  - override /augment: deepfakebench
  - override /pseudo_fakes: null
  - override /scheduler: late_linear

model:
  name: face_xray
  _target_: forgery.detection.methods.face_xray.FaceXray
  backbone: ${backbone}
  size: ${crop.size}
  boundary: 100  # the loss weight
pseudo_fakes:
  name: sharp_swaps
  _target_: forgery.data.pseudo_fakes.swaps.SharpSwaps
backbone:
  model: hrnet_w48.ms_in1k
  size: 256
train:
  lr: 2e-4
  weight_decay: 0
detector:
  real: 16
  fake: 16
  new_layer_lr: 1
self_blend:
  share: 1
