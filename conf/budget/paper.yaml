# The detection paper's recipe. The generation paper gives none, so those values are ours.
# Its values are in detector/paper.yaml and generator/paper.yaml.
defaults:
  - override /scheduler@_global_.scheduler: constant

name: paper
