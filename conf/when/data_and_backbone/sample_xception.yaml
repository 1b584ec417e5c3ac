# @package _global_
# Xception's ImageNet file is not on the model hub, and the sample must run anywhere.
backbone:
  weights: random
