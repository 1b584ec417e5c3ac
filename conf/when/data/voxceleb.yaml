# @package _global_
# It has no fakes.
self_blend:
  share: 1
