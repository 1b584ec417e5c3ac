# @package _global_
# Evaluates trained generators on unseen identities, without training.
defaults:
  - shared/generator@_global_
  - _self_
  - override /landmarks: mediapipe

task:
  name: swap
  generators: ???  # the directory that contains the generators' runs
  blend: abm  # or paste, adain, histogram, poisson_normal, poisson_mixed, poisson_mono
  abm: null  # the name of the ABM run in that directory, if it is not `abm`
train:
  steps: 1
