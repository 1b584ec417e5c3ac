# @package _global_
defaults:
  - _self_
  - optional /budget/detector@_global_: ${budget}

task:
  name: detector
train:
  steps: ${budget.steps.detector}
  betas: [0.9, 0.999]
  monitor: val/auc
  monitor_mode: max
