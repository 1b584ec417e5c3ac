# @package _global_
# The dataset contains no fakes, so training uses pseudo-fakes.
self_blend:
  share: 1
