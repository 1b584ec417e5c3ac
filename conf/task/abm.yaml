# @package _global_
defaults:
  - shared/generator@_global_
  - _self_
  - override /landmarks: mediapipe

task:
  name: abm
  gamma: pncc  # the input from which CSN predicts γ. The ablations are colour (no PNCC) and none
train:
  steps: ${budget.steps.abm}
