# @package _global_
# Evaluates trained generators on unseen identities, without training.
defaults:
  - shared/generator@_global_
  - _self_
  - override /landmarks: mediapipe

task:
  name: reenact
  generators: ???  # the directory that contains the generators' runs
train:
  steps: 1
