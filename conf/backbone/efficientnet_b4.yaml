# @package _global_
defaults: [efficientnet_b0, _self_]

backbone:
  name: efficientnet_b4
  model: tf_efficientnet_b4.ap_in1k
  size: 380
