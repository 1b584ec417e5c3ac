# @package _global_
defaults:
  - override /model: lip_motion
  - override /input: clip

input:
  frames: 4
  extras: [landmarks]
