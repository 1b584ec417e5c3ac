# @package _global_
# The detection paper's main model.
defaults:
  - override /backbone: xception
  - override /attention: regression
  - override /placement: middle
  - override /augment: deepfakebench
