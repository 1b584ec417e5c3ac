# @package _global_
defaults: [timm, _self_]

backbone:
  name: xception
  model: legacy_xception
  size: 299
  points:  # the paper counts the eight blocks of the middle flow, and timm counts all
    block1: block4
    block2: block5
    block3: block6
    block4: block7
    block5: block8
    block6: block9
    block7: block10
    block8: block11
    early: block4
    middle: block7
    late: block11
