# @package _global_
defaults:
  - shared/generator@_global_
  - _self_
  - override /landmarks: mediapipe

task:
  name: vfrn
  guidance: pncc  # or segments, parsing
  norm: psn  # or adain, instance_adain
  bottleneck: 4  # the coarse generator encodes the source to a grid of this side, or up to twice that
  guide_octaves: 0  # the networks also get sinusoids of both guides, at this many frequencies
  max_yaw: null  # or degrees: faces that are turned further are left out of training and testing
  coarse_to_fine: true
  coarse_share: 0.6  # the fraction of steps for the coarse generator; the rest train the detail branch
train:
  steps: ${budget.steps.vfrn}
