# @package _global_
# Any timm model: backbone=timm backbone.model=convnext_tiny. The other backbones start from this file.
backbone:
  name: ${.model}
  model: ???
  weights: pretrained  # or random, or a file
  size: 224  # the crop size under budget=paper
  freeze: null  # a key of `points` or a submodule name; all layers up to it are frozen
  tune: all  # or norms, or adapters
  rank: 4  # the rank of the adapters
  adapt_mlp: false  # adapters on the MLPs too, and not only on attention
  depth: null
  readout: 0
  dropout: null  # these four keep timm's own values if they are null
  drop_path: null
  bn_momentum: null
  windows: null  # Swin's window size for each stage
  scaled_to_one: false  # scale pixels to [0, 1] instead of using the pretraining normalisation
  points:
    middle: null  # chosen from the model's own stages
train:
  lr: 5e-4
