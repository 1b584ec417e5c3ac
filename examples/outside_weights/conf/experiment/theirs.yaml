# @package _global_
defaults:
  - override /model: theirs

stage: test
crop:  # as its authors cropped their faces; this is ArcFace's template
  size: 112
  template: [[38.29, 51.70], [73.53, 51.50], [56.03, 71.74], [41.55, 92.37], [70.73, 92.20]]
