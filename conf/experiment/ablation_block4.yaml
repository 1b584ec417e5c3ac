# @package _global_
# The detection paper's main model. Add budget=paper for its full recipe.
defaults:
  - override /backbone: xception
  - override /attention: regression
  - override /placement: block4
