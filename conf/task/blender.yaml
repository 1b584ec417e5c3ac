# @package _global_
defaults:
  - shared/generator@_global_
  - _self_
  - override /landmarks: mediapipe

task:
  name: blender
train:
  steps: ${budget.steps.blender}
