# @package _global_
# The paper's protocol: one frame per second, split 50/5/45.
frames: null
split:
  val: 0.05
  test: 0.45
