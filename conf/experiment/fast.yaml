# @package _global_
# A useful detector of photographs in about ten minutes on two cores.
defaults:
  - override /backbone: dinov2_small
  - override /placement: late
  - override /map_loss: balanced
  - override /budget: fast

self_blend:  # without some exact masks, the map does not learn to localise
  share: ${landmarks.some_blends}
  parts: 0.8
supervision:
  weight: 0.5
