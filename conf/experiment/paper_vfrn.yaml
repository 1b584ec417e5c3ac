# @package _global_
# The generation paper's VFRN and losses, without the mesh warp or post-processing. Add budget=paper for a GPU.
defaults:
  - _self_
  - optional /when/paper_vfrn_budget@_global_: ${budget}
  - override /task: vfrn
  - override /budget: long

task:
  bottleneck: 16
  guide_octaves: 4
  max_yaw: 60
  coarse_share: 0.3
train:
  betas: [0.5, 0.99]  # with 0.999 and twice the learning rate, the detail stage diverged
generator:
  warp: false
  real_openings: false
