# @package _global_
# These rates let Xception learn from a random start. Other backbones keep their own: VGG16's is 24 times lower.
train:
  lr: 1.2e-3
detector:
  new_layer_lr: 1  # a higher rate collapses an early map before the features are informative
